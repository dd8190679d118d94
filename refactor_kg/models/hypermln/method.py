"""HyperMLN: embeddings and a Markov logic network, trained by variational EM."""

from dataclasses import dataclass, field, fields
from typing import ClassVar, cast

from refactor_kg.errors import InputError
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Composite, Method, Options
from refactor_kg.models.base.registry import described, is_description, method_from
from refactor_kg.models.embeddings.ram import RAM
from refactor_kg.models.ensemble.blend import Blend
from refactor_kg.models.ensemble.ensemble import Ensemble
from refactor_kg.models.hypermln.variational_em import VariationalEM, VariationalRules
from refactor_kg.models.rules.method import Rules
from refactor_kg.models.rules.scorer import RuleScorer
from refactor_kg.training import Scorer, Trainable

_BLEND = Blend(
    prior={"embeddings": 0.6, "rules": 0.3, "ground_rules": 0.2},
    clock_shares={"rules": 0.2, "embeddings": 0.4},
)


@dataclass(frozen=True)
class HyperMLN(Composite):
    """Embeddings and ground rules that teach each other (Chen et al. 2022; Qu and Tang 2019).

    Args:
        embeddings: Any method that learns a vector per entity, or its name.
        rules: How to mine. Rules that aren't ground only score candidates.
        rounds: How many rounds of EM follow the embeddings' own training.
        learn_weights: Whether to take M-steps. If not, a weight follows from the rule's confidence.
        min_confidence: The confidence that a rule needs to be ground, and so to make hidden facts.
        missing: The chance that the graph lacks a true fact.

    Example:
        >>> rk.LinkPredictor(rk.models.HyperMLN(embeddings="hype", rounds=2))
        LinkPredictor('hypermln', not fitted)
    """

    name: ClassVar[str] = "hypermln"

    embeddings: Method | str = field(default_factory=RAM)
    rules: Rules = field(default_factory=lambda: Rules(max_length=2))
    rounds: int = 3
    learn_weights: bool = True
    min_confidence: float = 0.1
    missing: float = 0.25

    def __post_init__(self) -> None:
        if not (isinstance(self.embeddings, Method | str) or is_description(self.embeddings)):
            raise InputError(f"embeddings must be a method or its name, not {self.embeddings!r}.")
        object.__setattr__(self, "embeddings", method_from(self.embeddings))
        self._require_part("rules", Rules)
        self._require_flag("learn_weights")
        self._require_count("rounds", at_least=0)
        self._require_number("min_confidence", "missing", below=1)

    def options(self) -> Options:
        return super().options() | {"embeddings": described(method_from(self.embeddings))}

    def parts(self, defaults: Defaults) -> dict[str, Method]:
        if isinstance(embeddings := method_from(self.embeddings), Composite):
            raise self._unsuitable_embeddings()
        options = {option.name: getattr(self, option.name) for option in fields(VariationalEM)}
        ground_rules = VariationalEM(**options)
        return {"embeddings": embeddings, "rules": self.rules, "ground_rules": ground_rules}

    def assemble(self, graph: KnowledgeGraph, parts: dict[str, Scorer]) -> Scorer:
        embeddings = parts["embeddings"]
        ground_rules = cast(VariationalRules, parts["ground_rules"])
        if not (isinstance(embeddings, Trainable) and embeddings.memorises):
            raise self._unsuitable_embeddings()
        ground_rules.train_with(embeddings)
        cast(RuleScorer, parts["rules"]).hand_over = ground_rules.adopt
        return Ensemble(graph, parts, _BLEND)

    def _unsuitable_embeddings(self) -> InputError:
        return InputError(
            "embeddings must learn a vector per entity, as ram does, but "
            f"{method_from(self.embeddings).name} doesn't."
        )
