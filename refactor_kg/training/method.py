"""What a method's hyper-parameters have in common."""

from __future__ import annotations

import dataclasses
import inspect
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import torch

from refactor_kg.errors import InputError
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.training.scorer import Scorer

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


class Method(ABC):
    """A method's hyper-parameters. Subclasses are frozen dataclasses of JSON values."""

    name: ClassVar[str]
    transfers: ClassVar[bool] = False  # Whether it runs on entities that training never saw.
    only_triples: ClassVar[bool] = False

    def suited_to(self, graph: KnowledgeGraph) -> Self:
        """With the options that training derives from its graph, and that a transfer must keep."""
        return self

    def options(self) -> dict[str, Any]:
        """The arguments that make this method again, as JSON values."""
        return dataclasses.asdict(self)  # type: ignore[call-overload]

    def build(self, graph: KnowledgeGraph, seed: int, device: torch.device) -> Scorer:
        """An untrained scorer over `graph`. The caller's random state is left as it was."""
        if self.only_triples and (wide := (graph.arity != 2).nonzero()).numel():
            relation = int(wide[0])
            raise InputError(
                f"The method {self.name!r} takes only triples, but {graph.relations[relation]!r} "
                f"has {int(graph.arity[relation])} entities per fact. Use one that takes any "
                "number, such as hybrid or ram."
            )
        with seeded(seed):
            return self._scorer(graph, seed).to(device)

    @abstractmethod
    def _scorer(self, graph: KnowledgeGraph, seed: int) -> Scorer: ...

    def _require_count(self, *fields: str, at_least: int = 1) -> None:
        """None passes where the field's annotation names it."""
        declared = {field.name: str(field.type) for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        for field in fields:
            value = getattr(self, field)
            if value is None and "None" in declared[field]:
                continue
            if not (_is_number(value) and isinstance(value, int) and value >= at_least):
                raise InputError(f"{field} must be an integer, {at_least} or more, not {value!r}.")

    def _require_number(
        self, *fields: str, zero_allowed: bool = False, below: float = math.inf
    ) -> None:
        for field in fields:
            value = getattr(self, field)
            usable = _is_number(value) and 0 <= value < below
            if not usable or (value == 0 and not zero_allowed):
                kind = "a number, 0 or more" if zero_allowed else "a positive number"
                bound = f", below {below}" if below < math.inf else ""
                raise InputError(f"{field} must be {kind}{bound}, not {value!r}.")

    def _require_choice(self, field: str, choices: Collection[str]) -> None:
        if not (isinstance(value := getattr(self, field), str) and value in choices):
            raise InputError(f"{field} must be one of {', '.join(choices)}, not {value!r}.")

    def _require_flag(self, field: str) -> None:
        if not (isinstance(value := getattr(self, field), int) and value in (True, False)):
            raise InputError(f"{field} must be True or False, not {value!r}.")

    def _require_part(self, field: str, kind: type[Method]) -> None:
        """A part is a method, or its options as a model file has them."""
        value, known = getattr(self, field), inspect.signature(kind).parameters
        if isinstance(value, dict) and value.keys() <= known.keys():
            object.__setattr__(self, field, kind(**value))
        elif not isinstance(value, kind):
            raise InputError(f"{field} must be a {kind.__name__}(...), not {value!r}.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
