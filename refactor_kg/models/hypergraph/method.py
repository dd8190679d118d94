"""The hypergraph network's hyper-parameters."""

from dataclasses import dataclass
from typing import ClassVar

from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Method


@dataclass(frozen=True)
class HypergraphGNN(Method):
    """An encoder of `RelationalHypergraphConv` layers, with a multilinear decoder.

    Each entity has an embedding, and the layers add what its facts say about it. An entity that
    training never saw has only the second part.

    Args:
        depth: The number of layers.
        channels: The width of the states.
        num_neighbors: The most facts that a training step draws for an entity of its batch. Each
            further hop draws half as many. Predictions use all facts.
        dropout: The share of entities that lose their embedding in a training step.
        learning_rate: The peak learning rate of Adam.
        batch_size: Facts per step, each asked for every slot; at most a tenth of the graph.
        steps: Training steps. By default they grow with the root of the number of facts.
        sparse: Whether a step updates only the embeddings that it has read. By default, past
            100,000 entities.

    Example:
        >>> method = rk.models.HypergraphGNN(depth=1, channels=8, steps=2)
        >>> facts = [f"sold(shop{i % 3}, item{i}, town{i % 2})" for i in range(20)]
        >>> len(rk.LinkPredictor(method).fit(facts).predict("sold(?, item0, town0)", k=3))
        3
    """

    name: ClassVar[str] = "hypergraph"
    transfers: ClassVar[bool] = True

    depth: int = 2
    channels: int = 64
    num_neighbors: int = 8
    dropout: float = 0.3
    learning_rate: float = 0.02
    batch_size: int = 256
    steps: int | None = None
    sparse: bool | None = None

    def __post_init__(self) -> None:
        self._require_count("depth", "channels", "num_neighbors", "batch_size")
        self._require_count("steps", at_least=0)
        self._require_number("learning_rate")
        self._require_number("dropout", zero_allowed=True, below=1)
        self._require_flag("sparse")

    def resolved(self, defaults: Defaults) -> HypergraphGNN:
        return self._filled(sparse=defaults.sparse)
