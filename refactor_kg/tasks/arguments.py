"""Checks of the arguments that every model takes."""

from numbers import Integral, Real

import torch

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote


def usable_seed(seed: int) -> int:
    if not (isinstance(seed, Integral) and 0 <= seed < 2**62):
        raise InputError(f"seed must be a whole number from 0 to 2**62, not {quote(seed)}.")
    return int(seed)


def usable_missing(missing: float) -> float:
    if not (isinstance(missing, Real) and 0 < missing < 1):
        raise InputError(
            "missing is the share of true facts that the graph lacks, above 0 and below 1, "
            f"not {quote(missing)}."
        )
    return float(missing)


def check_count(k: int) -> None:
    if not (isinstance(k, Integral) and k > 0):
        raise InputError(f"k must be a positive whole number, not {quote(k)}.")


def usable_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0]  # Torch goes on to list all its back ends.
        raise InputError(f"Can't use the device {quote(device)}: {cause}") from None
