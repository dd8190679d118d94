"""The default model: the conditional network, mined rules and embeddings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Composite, Method
from refactor_kg.models.conditional.method import Conditional
from refactor_kg.models.embeddings.factorization import ComplEx
from refactor_kg.models.embeddings.ram import MAX_ARITY, RAM
from refactor_kg.models.ensemble.ensemble import Blend, Ensemble
from refactor_kg.models.rules.method import Rules
from refactor_kg.training import Scorer

_BLEND = Blend(
    prior={"network": 0.7, "rules": 0.25, "embeddings": 0.25},
    clock_shares={"rules": 0.2, "embeddings": 0.25},  # Ctrl-C then costs only the network.
    optional="embeddings",
    forecast={"network": 1.3, "embeddings": 1.0},  # The rules can't be tried before mining.
)


@dataclass(frozen=True)
class Hybrid(Composite):
    """A weighted sum of its parts' scores, with weights fitted on withheld facts.

    Args:
        embeddings: Used on graphs of up to 100,000 entities, and only for the entities that they
            were trained on. None leaves out all embeddings.
        ram: Takes their place if some facts aren't triples, with up to 16 entities to a fact.
    """

    name: ClassVar[str] = "hybrid"
    transfers: ClassVar[bool] = True

    network: Conditional = field(default_factory=Conditional)
    rules: Rules = field(default_factory=Rules)
    embeddings: ComplEx | None = field(default_factory=lambda: ComplEx(channels=256, n3=None))
    ram: RAM | None = field(default_factory=RAM)

    def __post_init__(self) -> None:
        self._require_part("network", Conditional)
        self._require_part("rules", Rules)
        if self.embeddings is not None:
            self._require_part("embeddings", ComplEx)
        if self.ram is not None:
            self._require_part("ram", RAM)

    def parts(self, defaults: Defaults) -> dict[str, Method]:
        parts: dict[str, Method] = {"network": self.network, "rules": self.rules}
        if self.embeddings is not None and defaults.affords_embeddings:
            if defaults.has_only_triples:
                parts["embeddings"] = self.embeddings
            elif self.ram is not None and (defaults.graph.arity <= MAX_ARITY).all():
                parts["embeddings"] = self.ram
        return parts

    def assemble(self, graph: KnowledgeGraph, parts: dict[str, Scorer]) -> Scorer:
        return Ensemble(graph, parts, _BLEND)
