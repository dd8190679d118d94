"""RAM: roles as mixtures of a few shared bases."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from refactor_kg.errors import LimitError
from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import expand_ranges
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Method
from refactor_kg.models.embeddings.multilinear import Multilinear, dropped
from refactor_kg.ops import Hypergraph, pass_messages

MAX_ARITY = 16  # A fact costs the cube of its arity.
_INITIAL_STD = 0.1


@dataclass(frozen=True)
class RAM(Method):
    """Role-aware modelling of n-ary facts (Liu et al. 2021). An entity is `parts` vectors `E`.

    Each role `a` mixes the bases into a vector `u_a` and a pattern `P_a`, which says how much of
    each part of each entity it looks at. The score is `Σ_a ⟨u_a, ∏_i P_a[i] E_i⟩`.

    Args:
        channels: Real numbers per part.
        parts: Vectors per entity.
        bases: How many vectors and patterns the roles mix.
        entity_dropout: The share of the given entities' numbers that a training step zeroes.
        role_dropout: The same for the roles' vectors.
        learning_rate: The peak learning rate of Adam.
        batch_size: Facts per step, each asked for every slot.
        epochs: Passes over the facts. By default the steps grow with the root of their number.
        sparse: Whether a step updates only the entities' vectors that it has read. By default, past
            100,000 entities.

    Example:
        >>> rk.LinkPredictor(rk.models.RAM(channels=32, parts=3))
        LinkPredictor('ram', not fitted)
    """

    name: ClassVar[str] = "ram"

    channels: int = 64
    parts: int = 2
    bases: int = 10
    entity_dropout: float = 0.5
    role_dropout: float = 0.2
    learning_rate: float = 0.02
    batch_size: int = 256
    epochs: int | None = None
    sparse: bool | None = None

    def __post_init__(self) -> None:
        self._require_count("channels", "parts", "bases", "batch_size", "epochs")
        self._require_number("learning_rate")
        self._require_flag("sparse")
        self._require_number("entity_dropout", "role_dropout", zero_allowed=True, below=1)

    def check(self, graph: KnowledgeGraph) -> None:
        if (graph.arity > MAX_ARITY).any():
            raise LimitError(
                f"ram takes facts of up to {MAX_ARITY} entities, but "
                f"{graph.relations[int(graph.arity.argmax())]!r} has {int(graph.arity.max())}. "
                "The default method takes any number."
            )

    def resolved(self, defaults: Defaults) -> RAM:
        return self._filled(sparse=defaults.sparse)


class RoleAwareEmbeddings(Multilinear):
    def __init__(self, method: RAM, graph: KnowledgeGraph) -> None:
        width = method.parts * method.channels
        super().__init__(method, graph, _INITIAL_STD * torch.randn(len(graph.entities), width))
        self.method = method
        self.mixture = nn.Parameter(torch.randn(int(graph.arity.sum()), method.bases))
        self.vectors = nn.Parameter(torch.randn(method.bases, method.channels))
        self.patterns = nn.ParameterDict(
            {
                str(arity): torch.randn(method.bases, arity * method.parts)
                for arity in graph.arity.unique().tolist()
            }
        )

    def slot_vectors(
        self, facts: FactTable, x: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        method = self.method
        mixture = self.mixture.index_select(0, facts.slot_roles(self.first_role)).softmax(1)
        x = dropped(x, method.entity_dropout, generator)
        role_vectors = dropped(mixture @ self.vectors, method.role_dropout, generator)
        slots, vectors = [], []
        for arity in facts.arity.unique().tolist():
            start = facts.ptr[:-1][facts.arity == arity]
            slots.append(chosen := expand_ranges(start, torch.full_like(start, arity))[1])
            own = (rows.index_select(0, chosen) for rows in (x, mixture, role_vectors))
            vectors.append(self._of_arity(arity, *own))
        return torch.cat(vectors).index_select(0, torch.cat(slots).argsort())

    def _of_arity(self, arity: int, x: Tensor, mixture: Tensor, role_vectors: Tensor) -> Tensor:
        parts, channels = self.method.parts, self.method.channels
        # Times the arity, so that a wide fact's product doesn't start too small to learn from.
        pattern = mixture @ (arity * self.patterns[str(arity)].softmax(1))
        pattern = pattern.view(-1, arity, arity, parts).transpose(1, 2).flatten(0, 1)
        seen = pattern @ x.view(-1, parts, channels)  # [facts × slots, roles, channels]
        row = torch.arange(len(x) * arity, device=x.device).view(-1, arity, arity)
        role = torch.arange(len(x), device=x.device)
        graph = Hypergraph.from_rows(row.transpose(1, 2).flatten(0, 1), role, row.numel(), len(x))
        others = pass_messages(graph, seen.flatten(0, 1), role_vectors).view_as(seen)
        return (pattern.transpose(1, 2) @ others).flatten(1)
