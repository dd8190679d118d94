"""Where a stream of losses stands, so that a checkpoint can bring a new stream to the same place.

A stream that loops with `passes` or `whole_passes` can be resumed midway. Any other is still
right, but its checkpoints come only at its end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import torch

Batch = TypeVar("Batch")
Place = dict[str, Any]  # The generator's state as a pass began, and the batches taken since.


class Course(torch.Generator):
    """The generator that the loop gives to `losses`. It also keeps the stream's place."""

    def begin(self, between_passes: Callable[[], None]) -> None:
        """Before each new stream."""
        self.places: list[Place] = []
        self.between_passes, self.opened = between_passes, 0
        self.is_opaque = False  # Whether the stream holds more than `places` can tell.
        self.is_shared = False  # Whether its losses are this process's share of the steps'.

    @property
    def knows_place(self) -> bool:
        return bool(self.places)

    def open_place(self) -> Place:
        """Streams get their places in the order in which they ask."""
        if self.is_opaque:
            return {}
        if self.opened == len(self.places):
            self.places.append({})
        self.opened += 1
        return self.places[self.opened - 1]

    def state_dict(self) -> dict[str, Any]:
        return {"random": self.get_state(), "places": self.places}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Before the stream is made."""
        self.set_state(state["random"])
        self.places = state["places"]


def passes(one_pass: Callable[[], Iterable[Batch]], generator: torch.Generator) -> Iterator[Batch]:
    """The batches of `one_pass()`, over and over. They may depend on `generator`, but not on the
    weights, and the stream may carry nothing else from one step to the next."""
    place = generator.open_place() if isinstance(generator, Course) else {}
    return _passes_from(place, one_pass, generator)


def whole_passes(generator: torch.Generator) -> Iterator[None]:
    """`while True`, for a stream whose passes carry state. It is resumed between two of them."""
    while True:
        if isinstance(generator, Course):
            generator.is_opaque = True
            generator.between_passes()
        yield


def _passes_from(
    place: Place, one_pass: Callable[[], Iterable[Batch]], generator: torch.Generator
) -> Iterator[Batch]:
    batches = _rest_of_pass(place, one_pass, generator) if place else ()
    while True:
        for batch in batches:
            place["taken"] += 1
            yield batch
        place.update(random=generator.get_state(), taken=0)
        batches = one_pass()


def _rest_of_pass(
    place: Place, one_pass: Callable[[], Iterable[Batch]], generator: torch.Generator
) -> Iterable[Batch]:
    now = generator.get_state()
    generator.set_state(place["random"])
    batches = iter(one_pass())
    for _ in islice(batches, place["taken"]):
        pass
    generator.set_state(now)
    return batches
