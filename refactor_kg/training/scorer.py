"""What a method gives the training loop and the evaluator."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from refactor_kg.data import KnowledgeGraph
from refactor_kg.data.answers import AnswerIndex
from refactor_kg.data.fact_table import FactTable, Queries
from refactor_kg.errors import InputError

_MOST_OVERLAP = 0.05
_global_generator = threading.RLock()


@dataclass(frozen=True)
class Plan:
    """A training budget, derived from the graph and never from the clock."""

    steps: int
    checks: int  # How many times to validate, evenly spread; the last is after the last step.
    steps_per_pass: int = 1  # How many steps it takes to train on every fact once.
    patience: int | None = None  # Stop after this many checks without a better model.
    peak: float = 1.0  # The highest learning rate, as a share of the optimiser's.
    warm_up: float = 0.0  # The share of the budget over which the learning rate rises from 0,
    cool_down: float = 0.0  # and the share, at the end, over which it falls to 0.

    def rate(self, progress: float) -> float:
        rising = progress / self.warm_up if self.warm_up else 1.0
        falling = (1 - progress) / self.cool_down if self.cool_down else 1.0
        return self.peak * max(0.02, min(1.0, rising, falling))


class Method(ABC):
    """A method's hyper-parameters. Subclasses are frozen dataclasses of JSON values."""

    name: ClassVar[str]
    transfers: ClassVar[bool] = False  # Whether it runs on entities that training never saw.
    only_triples: ClassVar[bool] = False

    def suited_to(self, graph: KnowledgeGraph) -> Self:
        """With the options that training derives from its graph, and that a transfer must keep."""
        return self

    def build(self, graph: KnowledgeGraph, seed: int, device: torch.device) -> Scorer:
        """An untrained scorer over `graph`. The caller's random state is left as it was."""
        if self.only_triples and (wide := (graph.arity != 2).nonzero()).numel():
            relation = int(wide[0])
            raise InputError(
                f"The method {self.name!r} takes only triples, but {graph.relations[relation]!r} "
                f"has {int(graph.arity[relation])} entities per fact."
            )
        with _global_generator, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self._scorer(graph, seed).to(device)

    @abstractmethod
    def _scorer(self, graph: KnowledgeGraph, seed: int) -> Scorer: ...

    def _require_count(self, *fields: str, at_least: int = 1) -> None:
        """None passes: it stands for a value derived from the graph."""
        for field in fields:
            value = getattr(self, field)
            if value is not None and not (isinstance(value, int) and value >= at_least):
                raise InputError(f"{field} must be an integer, {at_least} or more, not {value!r}.")

    def _require_number(
        self, *fields: str, zero_allowed: bool = False, below: float = math.inf
    ) -> None:
        for field in fields:
            value = getattr(self, field)
            usable = isinstance(value, int | float) and 0 <= value < below
            if not usable or (value == 0 and not zero_allowed):
                kind = "a number, 0 or more" if zero_allowed else "a positive number"
                bound = f", below {below}" if below < math.inf else ""
                raise InputError(f"{field} must be {kind}{bound}, not {value!r}.")

    def _require_choice(self, field: str, choices: Collection[str]) -> None:
        if (value := getattr(self, field)) not in choices:
            raise InputError(f"{field} must be one of {', '.join(choices)}, not {value!r}.")


class Scorer(nn.Module, ABC):
    """A method's weights for the entities and relations of one graph.

    Its `state_dict` is all that a model file keeps of it. Rows that belong to an entity, a
    relation or a role are in id order, so a graph with more names only appends rows.
    """

    memorises: bool = False  # Whether facts count only by being trained on, as in an embedding.
    queries_at_once: int = 2**12  # The most that are worth scoring together.

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__()
        self.graph, self.num_entities = graph, len(graph.entities)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, queries: Queries) -> Tensor:
        """A new tensor `[queries, entities]`: logits of each query's answer."""

    @abstractmethod
    def plan(self, facts: FactTable) -> Plan: ...

    @abstractmethod
    def optimizer(self) -> torch.optim.Optimizer: ...

    @abstractmethod
    def losses(self, facts: FactTable, generator: torch.Generator) -> Iterator[Tensor]:
        """Each training step's loss, without end. The weights change between two of them."""

    def observe(self, facts: FactTable) -> None:
        """Reason over these facts from now on, and do the graph-wide work for the weights."""

    def inherit(self, source: Scorer) -> None:
        """Take the weights of a scorer whose names are the first of this one's."""
        old = source.state_dict()
        for name, tensor in self.state_dict().items():
            if name not in old:
                continue
            if tensor.dim():
                shared = min(len(tensor), len(old[name]))
                tensor[:shared] = old[name][:shared]
            else:
                tensor.copy_(old[name])

    def transfer_from(self, source: Scorer, facts: FactTable, adapting: bool) -> None:
        """Take the weights of a scorer over other entities, whose relations are the first here.

        When `adapting`, training on `facts` comes next.
        """
        self.inherit(source)

    def is_new_to(self, source: Scorer) -> bool:
        """Whether this graph is other evidence than the source's, and not the same facts again."""
        shared = self.graph.encode(source.graph, skip_unknown=True)
        overlap = int(AnswerIndex(self.graph.table).contains(shared).sum())
        return overlap <= _MOST_OVERLAP * self.graph.num_facts

    def extend_from(self, source: Scorer, facts: FactTable) -> None:
        """Become `source`, over the same facts, with further entities that have none."""
        self.inherit(source)
        self.observe(facts)
