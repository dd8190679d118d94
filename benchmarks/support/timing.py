"""How long calls take."""

import time
from collections.abc import Callable

import torch


def seconds(call: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    call()
    return clock() - start


def best_seconds(*calls: Callable[[], object], repeats: int = 7, in_a_row: int = 1) -> list[float]:
    """Each call's best time after a warm-up. They take turns, so a busy spell slows them all.

    Very short calls need several `in_a_row`, or each finds the caches full of its baseline's.
    """
    rounds = [
        [min(seconds(call) for _ in range(in_a_row)) for call in calls] for _ in range(repeats + 1)
    ]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def cpu_seconds(call: Callable[[], object]) -> float:
    return seconds(call, time.process_time)


def finished(call: Callable[[], object], device: str) -> Callable[[], object]:
    """A GPU works on after a call returns."""
    return call if device == "cpu" else lambda: (call(), torch.cuda.synchronize(device))
