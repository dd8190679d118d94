"""ReFactor GNN's hyper-parameters."""

from dataclasses import dataclass
from typing import Any, ClassVar

from refactor_kg.errors import InputError
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Method
from refactor_kg.models.embeddings.factorization import DistMult, require_whole_parts
from refactor_kg.nn.conv.refactor_conv import OPTIMIZERS
from refactor_kg.nn.kge.factorization import FACTORIZATIONS

_BOUNDED: dict[str, Any] = {
    "channels": 128,
    "step_size": 0.5,
    "n3": 0.0,
    "global_term": "sampled",
    "learning_rate": 0.03,
}
_UNBOUNDED: dict[str, Any] = {
    "channels": DistMult.channels,
    "step_size": DistMult.learning_rate,
    "n3": DistMult.n3,
    "global_term": "auto",
    "learning_rate": DistMult.learning_rate,
}
_SGD_STEP_SIZE = 0.02


@dataclass(frozen=True)
class ReFactor(Method):
    """ReFactor GNN (Chen et al. 2022). Only relations have weights, so it runs on new entities.

    Options that are None, and say nothing else, get values that suit `depth` and `optimizer`.

    Args:
        depth: Layers, each a pass of the optimiser over the facts. With None the state cache is
            never cleared, and the result is the plain factorization model.
        factorization: `"distmult"`, which takes facts of any arity, or `"complex"`, for triples.
        optimizer: What updates the states: `"adagrad"` or `"sgd"`.
        channels: The width of the states.
        step_size: The learning rate of `optimizer`.
        n3: The weight of the N3 regulariser.
        global_term: `"exact"`, `"sampled"`, or `"auto"`: exact unless the graph is large.
        num_samples: Entities in the sampled global term.
        learning_rate: For the relation vectors.
        steps: Training steps, by default derived from the graph. 0 keeps random relation vectors.
        sparse: Whether a step reads and writes only some entities' states. By default, on a large
            graph. The exact global term needs them all.
        seed: The seed of the random features. By default the predictor's.

    Example:
        >>> method = rk.models.ReFactor(depth=2, channels=8, steps=2)
        >>> facts = [f"sold(shop{i % 3}, item{i}, town{i % 2})" for i in range(20)]
        >>> len(rk.LinkPredictor(method).fit(facts).predict("sold(?, item0, town0)", k=3))
        3
    """

    name: ClassVar[str] = "refactor"
    transfers: ClassVar[bool] = True
    kept_by_transfer: ClassVar[tuple[str, ...]] = ("seed",)

    depth: int | None = 4
    factorization: str = "distmult"
    optimizer: str = "adagrad"
    channels: Any = None  # Each `Any` is None only until `__post_init__` fills it in.
    step_size: Any = None
    n3: Any = None
    global_term: Any = None
    num_samples: int = 128
    learning_rate: Any = None
    steps: int | None = None
    sparse: bool | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        defaults = _UNBOUNDED if self.depth is None else _BOUNDED
        if self.optimizer == "sgd":
            defaults = {**defaults, "step_size": _SGD_STEP_SIZE}
        for field, value in defaults.items():
            if getattr(self, field) is None:  # Stored, so that model files outlive the defaults.
                object.__setattr__(self, field, value)
        self._require_count("depth", "channels", "num_samples")
        self._require_count("steps", "seed", at_least=0)
        self._require_flag("sparse")
        self._require_number("step_size", "learning_rate")
        self._require_number("n3", zero_allowed=True)
        self._require_choice("factorization", FACTORIZATIONS)
        self._require_choice("optimizer", OPTIMIZERS)
        self._require_choice("global_term", ("exact", "sampled", "auto"))
        require_whole_parts(self.channels, self.factorization)

    def check(self, graph: KnowledgeGraph) -> None:
        """ComplEx's score has no form for other facts than triples."""
        if self.factorization == "complex" and (graph.arity != 2).any():
            raise InputError(
                "The factorization 'complex' takes only triples, but this graph has facts with "
                "another number of entities. Use 'distmult', the default."
            )

    def resolved(self, defaults: Defaults) -> ReFactor:
        term = self.global_term
        is_large = defaults.sampled if defaults.has_only_triples else defaults.sampled_factorization
        if term == "auto":
            term = "sampled" if is_large else "exact"
        sparse = term == "sampled" and (is_large if self.sparse is None else self.sparse)
        return self.changed(global_term=term, sparse=sparse)._filled(seed=defaults.seed)
