"""Seeding code that draws from torch's global generators."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_global_generator, _CPU = threading.RLock(), torch.device("cpu")


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Seed torch's global generators for the CPU and `device`, and restore them afterwards."""
    if device.type == "cpu":  # Leave alone, and unstarted, the devices that aren't in use.
        fork, manual_seed = torch.random.fork_rng(devices=[]), torch.default_generator.manual_seed
    else:
        devices = range(torch.get_device_module(device).device_count())
        fork = torch.random.fork_rng(devices, device_type=device.type)
        manual_seed = torch.manual_seed
    with _global_generator, fork:
        manual_seed(seed)
        yield
