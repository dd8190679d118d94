"""The batches of one stage of training: their randomness, their place, and who scores which rows.

A stream of losses that loops with `shuffled`, `passes` or `whole_passes` can be resumed midway. Any
other is still right, but its checkpoints come only at its end.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from refactor_kg.ops.distributed import ALONE, Shard
from refactor_kg.training.sharing import Share

Place = dict[str, Any]  # The generator's state as a pass began, and the batches taken since.


class ResumableBatches:
    """What the loop gives to `losses`.

    Args:
        generator: The source of all of the stream's randomness.
        shard: The processes that can divide a batch. By default, this one alone.
        between_passes: Called before each of `whole_passes`, where a checkpoint can be written.
        asked: A mask of the facts that are most like the later questions, or None for all.
    """

    def __init__(
        self,
        generator: torch.Generator,
        shard: Shard = ALONE,
        between_passes: Callable[[], None] = lambda: None,
        asked: Tensor | None = None,
    ) -> None:
        self.generator, self.shard, self.asked = generator, shard, asked
        self.is_shared = False  # Whether the losses are this process's share of the steps'.
        self._between_passes = between_passes
        self._places: list[Place] = []
        self._opened = 0
        self._is_opaque = False  # Whether the stream holds more than the places can tell.

    def shuffled(self, size: int, num_batches: int) -> Iterator[Tensor]:
        """The numbers below `size` in this many batches, in a new order for each pass."""
        return self.passes(
            lambda: torch.randperm(size, generator=self.generator).tensor_split(num_batches)
        )

    def passes[Batch](self, one_pass: Callable[[], Iterable[Batch]]) -> Iterator[Batch]:
        """The batches of `one_pass()`, over and over. They may depend on `generator`, but not on
        the weights, and the stream may carry nothing else from one step to the next."""
        return self._passes_from(self._open_place(), one_pass)

    def whole_passes(self) -> Iterator[None]:
        """`while True`, for a stream whose passes carry state. It is resumed between two."""
        while True:
            self._is_opaque = True
            self._between_passes()
            yield

    def own_share(self, size: int) -> Share:
        """Of a batch of `size` rows. Every process computes all of a stream that never asks."""
        self.is_shared = self.shard.count > 1
        return Share.of(size, self.shard)

    def new_seed(self) -> int:
        """For a further random choice."""
        return int(torch.randint(2**62, (), generator=self.generator))

    def own_generator(self) -> torch.Generator:
        """For draws that depend on this process's rows, and would put the others out of step."""
        return torch.Generator().manual_seed(self.new_seed())

    @property
    def knows_place(self) -> bool:
        return bool(self._places)

    def state_dict(self) -> dict[str, Any]:
        return {"random": self.generator.get_state(), "places": self._places}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Before the stream is made."""
        self.generator.set_state(state["random"])
        self._places = state["places"]

    def _open_place(self) -> Place:
        """Streams get their places in the order in which they ask."""
        if self._is_opaque:
            return {}
        if self._opened == len(self._places):
            self._places.append({})
        self._opened += 1
        return self._places[self._opened - 1]

    def _passes_from[Batch](
        self, place: Place, one_pass: Callable[[], Iterable[Batch]]
    ) -> Iterator[Batch]:
        batches = self._rest_of_pass(place, one_pass) if place else ()
        while True:
            for batch in batches:
                place["taken"] += 1
                yield batch
            place.update(random=self.generator.get_state(), taken=0)
            batches = one_pass()

    def _rest_of_pass[Batch](
        self, place: Place, one_pass: Callable[[], Iterable[Batch]]
    ) -> Iterable[Batch]:
        now = self.generator.get_state()
        self.generator.set_state(place["random"])
        batches = iter(one_pass())
        for _ in islice(batches, place["taken"]):
            pass
        self.generator.set_state(now)
        return batches
