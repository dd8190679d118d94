"""Several processes that run the same job, each doing a share. Alone, every exchange is a no-op.

All of them must make the same calls in the same order. Only tensors travel, never pickles.
"""

import atexit
import logging
import math
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from refactor_kg.errors import InputError, RefactorKGError

_TIMEOUT_VARIABLE, _TIMEOUT_SECONDS = "REFACTOR_KG_TIMEOUT_SECONDS", 900
_SETTLING_SECONDS = 0.1

_group: ContextVar[Any] = ContextVar("group", default=None)


@contextmanager
def together() -> Iterator[bool]:
    """Within it, the processes that `torchrun` started share the long jobs.

    These are `fit`, `transfer`, `evaluate`, `complete` and `audit`. Each process must make the same
    calls, and gets the same results. In a lone process it changes nothing.

    Yields:
        True in the one process that should save and print.

    Example:
        >>> with rk.together() as is_first:  # torchrun --nproc-per-node 2 script.py
        ...     model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
        ...     if is_first:
        ...         model.save("model.rkg")
    """
    if (shard := Shard.current()).count > 1 or not _has_peers():
        yield shard.is_first
        return
    with ExitStack() as later:
        later.callback(_group.reset, _group.set(_join(later)))
        if not (shard := Shard.current()).is_first:
            (logger := logging.getLogger("refactor_kg")).addFilter(_is_error)
            later.callback(logger.removeFilter, _is_error)
        yield shard.is_first
        shard.highest(0)  # What the first has written is now there for all.


@dataclass(frozen=True)
class Shard:
    """This process's place among those that share a job. By default it has no others."""

    group: Any = None

    @classmethod
    def current(cls) -> Shard:
        """That of the enclosing `together`."""
        return cls(_group.get())

    @property
    def count(self) -> int:
        return 1 if self.group is None else self.group.size()

    @property
    def rank(self) -> int:
        return 0 if self.group is None else self.group.rank()

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    @property
    def turns(self) -> slice:
        """This process's items of a list, which the processes take in turn."""
        return slice(self.rank, None, self.count)

    def summed(self, tensor: Tensor) -> Tensor:
        """The sum over all processes, the same to the bit in each. It may overwrite `tensor`."""
        if self.count == 1:
            return tensor
        with _contact(self.rank):
            dist.all_reduce(total := tensor.cpu(), group=self.group)
        return total.to(tensor.device)

    def highest(self, value: float) -> float:
        """For whatever decides the next step and may differ between them, such as the clock."""
        if self.count == 1:
            return value
        own = torch.tensor([value], dtype=torch.float64)
        return float(self.joined(own, [1] * self.count).max())

    def joined(self, rows: Tensor, sizes: list[int] | None = None) -> Tensor:
        """Every process's rows, in the order of their ranks. On the CPU."""
        if self.count == 1:
            return rows
        sizes = sizes or self.joined(torch.tensor([len(rows)]), [1] * self.count).tolist()
        everything = rows.new_zeros(sum(sizes), *rows.shape[1:])
        everything.split(sizes)[self.rank].copy_(rows)
        return self.summed(everything)

    def take_first(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite these with the first process's."""
        for tensor in tensors if self.count > 1 else ():
            with _contact(self.rank):
                dist.broadcast(own := tensor.cpu().contiguous(), group=self.group, group_src=0)
            tensor.copy_(own)

    def bytes_of_first(self, content: bytes) -> bytes:
        """What the first process passes."""
        own = np.frombuffer(content if self.is_first else b"", np.uint8)
        return self.joined(torch.from_numpy(own.copy())).numpy().tobytes()


ALONE = Shard()


def _has_peers() -> bool:
    if dist.is_available() and dist.is_initialized():
        return dist.get_world_size() > 1
    return os.environ.get("WORLD_SIZE", "") not in ("", "1")


def _join(later: ExitStack) -> Any:
    timeout = _timeout()
    try:
        if not dist.is_initialized():
            _enter(timeout)
        group = dist.new_group(backend="gloo", timeout=timeout)
    except (RuntimeError, ValueError) as error:
        raise RefactorKGError(
            f"Can't join the other processes: {_cause(error)} Start them all with torchrun, or "
            "unset WORLD_SIZE to work alone."
        ) from error
    later.callback(dist.destroy_process_group, group)
    # Gloo's threads need the GIL to free the last tensor, and torch may hold it to join them.
    later.callback(time.sleep, _SETTLING_SECONDS)
    return group


def _enter(timeout: timedelta) -> None:
    store, own, size = next(dist.rendezvous("env://", timeout=timeout))
    # torchrun's store outlives a restart, with the dead processes' addresses still in it.
    attempt = (store.add(f"refactor_kg/arrivals of {size}", 1) - 1) // size
    fresh = dist.PrefixStore(f"refactor_kg/attempt {attempt} of {size}", store)
    dist.init_process_group("gloo", timeout=timeout, world_size=size, rank=own, store=fresh)
    atexit.register(_leave)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _timeout() -> timedelta:
    text = os.environ.get(_TIMEOUT_VARIABLE, _TIMEOUT_SECONDS)
    try:
        if 0 < float(text) < math.inf:
            return timedelta(seconds=float(text))
    except ValueError, OverflowError:
        pass
    raise InputError(f"{_TIMEOUT_VARIABLE} must be a positive number, not {text!r}.")


@contextmanager
def _contact(rank: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RefactorKGError(
            f"Process {rank} lost contact with another, which has failed or was silent for "
            f"{_timeout().total_seconds():g} seconds ({_TIMEOUT_VARIABLE}). Start the job again; "
            f"with a checkpoint it resumes. The cause: {_cause(error)}"
        ) from error


def _cause(error: Exception) -> str:
    """Its first sentence, without the place in gloo's source. Gloo gives nothing but text."""
    text = re.sub(r"\[\S+\.cc:\d+\] ", "", str(error))
    return re.split(r"\n|\. ", text)[0].rstrip(".") + "."


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR
