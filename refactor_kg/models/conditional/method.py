"""The conditional network's hyper-parameters."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Method

_BUDGETS = "max_pairs", "max_facts"


@dataclass(frozen=True)
class Conditional(Method):
    """A network whose states belong to (query, entity) pairs, over the part that a query reaches.

    Args:
        depth: Layers, each one hop. By default 3 to 6: the sparser the graph, the more.
        channels: The width of the states. 32 and 64 have the fastest kernels.
        max_pairs: The most entities that a query gives a state; None for no limit. By default 512,
            or 2,048 if the training graph has over 50,000 triples.
        max_facts: The most facts that a query looks at; None for no limit. By default 2,048 or
            8,192, likewise.
        dropout: The share of facts hidden in each training step, besides the batch's own.
        batch_size: Queries per step, but never more than a tenth of the facts.
        learning_rate: The peak learning rate of AdamW.
        weight_decay: The weight decay of AdamW.
        steps: Training steps. By default they grow with the root of the number of facts.
        sampled: Whether a training step scores only a sample of the entities. By default, on a
            large graph.

    Example:
        >>> rk.LinkPredictor(rk.models.Conditional(depth=4, channels=64))
        LinkPredictor('conditional', not fitted)
    """

    name: ClassVar[str] = "conditional"
    transfers: ClassVar[bool] = True
    kept_by_transfer: ClassVar[tuple[str, ...]] = ("depth", *_BUDGETS)

    depth: int | None = None
    channels: int = 32
    max_pairs: int | Literal["auto"] | None = "auto"
    max_facts: int | Literal["auto"] | None = "auto"
    dropout: float = 0.1
    batch_size: int = 64
    learning_rate: float = 0.01
    weight_decay: float = 0.3
    steps: int | None = None
    sampled: bool | None = None

    def __post_init__(self) -> None:
        self._require_count("depth", "channels", "batch_size")
        self._require_count(*(name for name in _BUDGETS if getattr(self, name) != "auto"))
        self._require_count("steps", at_least=0)
        self._require_number("learning_rate")
        self._require_number("weight_decay", zero_allowed=True)
        self._require_number("dropout", zero_allowed=True, below=1)
        self._require_flag("sampled")

    def resolved(self, defaults: Defaults) -> Conditional:
        budgets = {key: getattr(defaults, key) for key in _BUDGETS if getattr(self, key) == "auto"}
        depth = self.depth or defaults.depth
        return self.changed(depth=depth, **budgets)._filled(sampled=defaults.sampled)
