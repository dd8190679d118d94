"""The pretrained model's hyper-parameters."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.models.base.defaults import TARGET_FACTS, TARGET_PAIRS, Defaults
from refactor_kg.models.base.method import Method
from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.weights import load_network
from refactor_kg.models.rules.method import Rules

_MINING_OPTIONS = "max_length", "min_support", "max_rules", "walk_budget", "max_examples"


@dataclass(frozen=True)
class Pretrained(Method):
    """A network with no weight per relation, which reads a graph's own counts and rules.

    Args:
        depth: The hops that a query reaches, up to 6. By default 3 to 6, more on sparser graphs.
        max_pairs: The most entities that a query gives a state. By default 512, growing to 2,048
            on larger graphs; for a target, 4,096.
        max_facts: The most facts that a query looks at. By default four times as many.
        rules: Your own rules and those never to use. Its options for mining apply too, where you
            set them.
        steps: The most steps of adapting. By default they grow with the root of the number of
            facts.
        batch_size: Queries per step.
        learning_rate: The peak learning rate of AdamW, for the pretrained weights.
        sampled: Whether a step scores only a sample of the entities. By default, on a large graph.
        weights: A file from `refactor-kg pretrain`, in place of the weights in the package.
        role_vectors: Whether each role has vectors of its own. By default, once it adapts.
        config: The network's sizes and how it counts. By default those of the weights.
        target: The relations that get most of the counting. `fit(target=)` sets it.

    Example:
        >>> model = rk.LinkPredictor(rk.models.Pretrained(depth=3))
        >>> model.fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
        LinkPredictor('pretrained', KnowledgeGraph(facts=2, entities=3, relations=1))
    """

    name: ClassVar[str] = "pretrained"
    transfers: ClassVar[bool] = True
    kept_by_transfer: ClassVar[tuple[str, ...]] = ("config", "role_vectors")

    depth: int | None = None
    max_pairs: int | None = None
    max_facts: int | None = None
    rules: Rules = field(default_factory=Rules)
    steps: int | None = None
    batch_size: int = 32
    learning_rate: float = 0.001
    sampled: bool | None = None
    weights: str | None = None
    role_vectors: bool | None = None
    config: dict[str, Any] | None = field(default=None, hash=False, repr=False)
    target: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._require_count("depth", "max_pairs", "max_facts", "batch_size")
        self._require_count("steps", at_least=0)
        self._require_number("learning_rate")
        self._require_flag("sampled", "role_vectors")
        self._require_part("rules", Rules)
        if not (isinstance(self.target, tuple | list) and {*map(type, self.target)} <= {str}):
            raise InputError(f"target must be a list of relations, not {quote(self.target)}.")
        object.__setattr__(self, "target", tuple(self.target))  # A model file has a list.
        if not isinstance(self.weights, str | None):
            raise InputError(f"weights must be a file's name as text, not {quote(self.weights)}.")
        if self.config is not None:
            NetworkConfig.from_dict(self.config)

    @property
    def is_pretrained(self) -> bool:
        return True

    def resolved(self, defaults: Defaults) -> Pretrained:
        config = NetworkConfig.from_dict(self.config) if self.config else None
        config = config or load_network(self.weights).config
        if (self.depth or 0) > config.layers:
            raise InputError(f"depth must be at most {config.layers}, not {self.depth}.")
        method = self._filled(steps=defaults.adapting_steps, sampled=defaults.sampled)
        method = method.changed(target=defaults.target)
        if defaults.target:
            method = method._filled(max_pairs=TARGET_PAIRS, max_facts=TARGET_FACTS)
        config = replace(config, counting=replace(config.counting, **method._counting_options()))
        steps = method.steps if defaults.adapts else 0
        role_vectors = bool(steps or self.role_vectors)
        return method.changed(config=asdict(config), steps=steps, role_vectors=role_vectors)

    def _counting_options(self) -> dict[str, int]:
        """Those that the user has set."""
        usual = Rules()
        options = {
            name: getattr(self.rules, name)
            for name in _MINING_OPTIONS
            if getattr(self.rules, name) != getattr(usual, name)
        }
        options |= {"min_hops": self.depth, "max_hops": self.depth}
        options |= {"max_pairs": self.max_pairs, "max_links": self.max_facts}
        if self.max_pairs or self.max_facts:
            options["max_widening"] = 1
        return {name: value for name, value in options.items() if value is not None}
