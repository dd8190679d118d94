"""What a checkpoint holds: the result of each finished stage, and the state of the current one.

A resumed run executes the same code from the start, and each stage first asks for its entry. So
a method that trains several parts needs no code of its own for that.
"""

import copy
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from refactor_kg.errors import ModelFileError
from refactor_kg.training.interrupts import was_interrupted

State = dict[str, Any]  # Tensors and JSON values, in lists and dicts.
Arrays = tuple[np.ndarray, ...]

_LEAST_SECONDS, _TRAINING_PER_WRITING = 5, 50


class Journal:
    """The stages of one run, starting with the `entries` that an earlier one left.

    Args:
        write: Stores the entries. Without it, nothing is kept.
        seconds: Between two writes. By default so many that writing takes 2% of the time.
    """

    def __init__(
        self,
        entries: Iterable[State] = (),
        write: Callable[[list[State]], None] | None = None,
        seconds: float | None = None,
    ) -> None:
        self._earlier, self._write, self._seconds = list(entries), write, seconds
        self._finished: list[State] = []
        self._title, self._due = "", -math.inf

    def begin(self, title: str) -> State | None:
        """Start the next stage. Returns what an earlier run left of it."""
        self._title = title
        if not self._earlier:
            return None
        entry = self._earlier.pop(0)
        if entry["title"] != title:
            raise ModelFileError(
                "The checkpoint comes from a release that trained this method differently. Delete "
                "it to start afresh."
            )
        return entry["state"]

    def offer(self, state: Callable[[], State], now: bool = False) -> None:
        """The stage could go on from here. After Ctrl-C, only the step that it ends counts."""
        if self._is_due(now) and (now or not was_interrupted()):
            self._store([*self._finished, {"title": self._title, "state": state()}])

    def finish(self, state: Callable[[], State]) -> None:
        if was_interrupted():  # From here on, the run differs from an unbroken one.
            self._write = None
        if self._write is not None:
            self._finished.append({"title": self._title, "state": copy.deepcopy(state())})
        if self._is_due(now=False):
            self._store(self._finished)

    def once(self, title: str, compute: Callable[[], Arrays]) -> Arrays:
        """A stage without steps, whose result a resumed run takes from the checkpoint."""
        state = self.begin(title) or {"arrays": list(map(torch.from_numpy, compute()))}
        self.finish(lambda: state)
        return tuple(tensor.numpy() for tensor in state["arrays"])

    def _is_due(self, now: bool) -> bool:
        is_news = self._write is not None and not self._earlier
        return is_news and (now or time.monotonic() >= self._due)

    def _store(self, entries: list[State]) -> None:
        assert self._write is not None
        start = time.monotonic()
        self._write(entries)
        usual = max(_LEAST_SECONDS, _TRAINING_PER_WRITING * (time.monotonic() - start))
        self._due = time.monotonic() + (usual if self._seconds is None else self._seconds)
