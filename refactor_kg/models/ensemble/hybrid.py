"""The default model: a network with rules, and embeddings where they help."""

from dataclasses import dataclass, field
from typing import ClassVar

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Composite, Method, Options
from refactor_kg.models.base.registry import described, is_description, method_from
from refactor_kg.models.conditional.method import Conditional
from refactor_kg.models.embeddings.factorization import ComplEx
from refactor_kg.models.embeddings.ram import MAX_ARITY, RAM
from refactor_kg.models.ensemble.blend import Blend
from refactor_kg.models.ensemble.ensemble import Ensemble
from refactor_kg.models.pretrained.method import Pretrained
from refactor_kg.models.rules.method import Rules
from refactor_kg.training import Scorer

_PRETRAINED = Blend(
    prior={"network": 1.0, "embeddings": 0.25},
    clock_shares={"embeddings": 0.25},
    optional="embeddings",
    must_gain=True,
    forecast={"network": 1.0, "embeddings": 1.0},
)
_FROM_SCRATCH = Blend(
    prior={"network": 0.7, "rules": 0.25, "embeddings": 0.25},
    clock_shares={"rules": 0.2, "embeddings": 0.25},  # Ctrl-C then costs only the network.
    optional="embeddings",
    forecast={"network": 1.3, "embeddings": 1.0},  # The rules can't be tried before mining.
)


@dataclass(frozen=True)
class Hybrid(Composite):
    """A weighted sum of its parts' scores, with weights fitted on withheld facts.

    Args:
        network: The pretrained one, which has the rules within it; or a `Conditional`, which
            learns each graph from nothing, beside rules that do so too. A name does as well.
        rules: How to mine rules, your own, and those never to use. If you set it, it replaces
            the pretrained network's option of that name.
        embeddings: Used on graphs of up to 100,000 entities, and only for the entities that they
            were trained on. None leaves out all embeddings.
        ram: Takes their place if some facts aren't triples, with up to 16 entities to a fact.

    Example:
        >>> rk.LinkPredictor(rk.models.Hybrid(rules=rk.models.Rules(max_length=2), embeddings=None))
        LinkPredictor('hybrid', not fitted)
    """

    name: ClassVar[str] = "hybrid"
    transfers: ClassVar[bool] = True

    network: Pretrained | Conditional | str = field(default_factory=Pretrained)
    rules: Rules = field(default_factory=Rules)
    embeddings: ComplEx | None = field(default_factory=lambda: ComplEx(channels=256, n3=None))
    ram: RAM | None = field(default_factory=RAM)

    def __post_init__(self) -> None:
        if self.network in (Pretrained.name, Conditional.name) or is_description(self.network):
            object.__setattr__(self, "network", method_from(self.network))
        if not isinstance(self.network, Pretrained | Conditional):
            found = quote(self.network)
            raise InputError(
                f"network must be a Pretrained(...) or a Conditional(...), not {found}."
            )
        self._require_part("rules", Rules)
        if isinstance(self.network, Pretrained) and (
            self.network.rules.added or self.network.rules.removed
        ):
            raise InputError("Give your own rules to the Hybrid's rules=, and not to its network.")
        if self.embeddings is not None:
            self._require_part("embeddings", ComplEx)
        if self.ram is not None:
            self._require_part("ram", RAM)

    @property
    def is_pretrained(self) -> bool:
        return isinstance(self.network, Pretrained)

    def options(self) -> Options:
        return super().options() | {"network": described(method_from(self.network))}

    def parts(self, defaults: Defaults) -> dict[str, Method]:
        parts = {"network": method_from(self.network)}
        if not self.is_pretrained:
            parts["rules"] = self.rules
        elif self.rules != Rules():
            parts["network"] = parts["network"].changed(rules=self.rules)
        if self.embeddings is not None and defaults.affords_embeddings:
            if defaults.has_only_triples:
                parts["embeddings"] = self._complex(self.embeddings, defaults)
            elif self.ram is not None and (defaults.graph.arity <= MAX_ARITY).all():
                parts["embeddings"] = self.ram
        return parts

    def _complex(self, method: ComplEx, defaults: Defaults) -> ComplEx:
        """Beside the pretrained network, a short training gives nearly all of the gain."""
        is_open = self.is_pretrained and not (method.epochs or method.resolved(defaults).sampled)
        return method.changed(epochs=defaults.added_epochs) if is_open else method

    def assemble(self, graph: KnowledgeGraph, parts: dict[str, Scorer]) -> Scorer:
        return Ensemble(graph, parts, _PRETRAINED if self.is_pretrained else _FROM_SCRATCH)
