"""HypE: an entity looks different at each position of a fact."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from refactor_kg.errors import InputError
from refactor_kg.facts import FactTable
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Method
from refactor_kg.models.embeddings.multilinear import Multilinear, dropped, products_of_others

_INITIAL_STD = 0.2


@dataclass(frozen=True)
class HypE(Method):
    """`Σ w_r ⊙ ∏_i Projection(Convolution_i(x_i))` (Fatemi et al. 2020).

    Args:
        channels: Real numbers per vector.
        filters: The number of filters in each position's convolution.
        stride: The convolutions' stride, which is also their filters' length.
        dropout: The share of the given entities' numbers that a training step zeroes.
        learning_rate: The peak learning rate of Adam.
        batch_size: Facts per step, each asked for every slot.
        epochs: Passes over the facts. By default the steps grow with the root of their number.
        sparse: Whether a step updates only the entities' vectors that it has read. By default, past
            100,000 entities.

    Example:
        >>> rk.LinkPredictor(rk.models.HypE(channels=100, filters=4))
        LinkPredictor('hype', not fitted)
    """

    name: ClassVar[str] = "hype"

    channels: int = 200
    filters: int = 6
    stride: int = 2
    dropout: float = 0.5
    learning_rate: float = 0.01
    batch_size: int = 256
    epochs: int | None = None
    sparse: bool | None = None

    def __post_init__(self) -> None:
        self._require_count("channels", "filters", "stride", "batch_size", "epochs")
        self._require_number("learning_rate")
        self._require_flag("sparse")
        self._require_number("dropout", zero_allowed=True, below=1)
        if self.channels % self.stride:
            raise InputError(f"channels must be a multiple of the stride, not {self.channels}.")

    def resolved(self, defaults: Defaults) -> HypE:
        return self._filled(sparse=defaults.sparse)


class PositionalEmbeddings(Multilinear):
    def __init__(self, method: HypE, graph: KnowledgeGraph) -> None:
        channels, filters, stride = method.channels, method.filters, method.stride
        super().__init__(method, graph, _INITIAL_STD * torch.randn(len(graph.entities), channels))
        self.method = method
        self.relation = nn.Parameter(_INITIAL_STD * torch.randn(len(graph.relations), channels))
        self.filters = nn.Parameter(torch.randn(int(graph.arity.max()), stride, filters))
        self.projection = nn.Parameter(torch.randn(channels // stride, filters, channels))

    def slot_vectors(
        self, facts: FactTable, x: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        # Convolving and projecting is one matrix for each position.
        maps = torch.einsum("psf,wfc->pwsc", self.filters, self.projection).flatten(1, 2)
        maps = maps / (self.method.filters * self.method.channels) ** 0.5
        fact, position = facts.slot_facts()
        placed = _by_position(dropped(x, self.method.dropout, generator), position, maps)
        others = products_of_others(facts.ptr, placed, self.relation, facts.relation[fact])
        return _by_position(others, position, maps.transpose(1, 2))


def _by_position(x: Tensor, position: Tensor, maps: Tensor) -> Tensor:
    """Each row times its position's matrix."""
    order = position.argsort(stable=True)
    groups = x.index_select(0, order).split(position.bincount(minlength=len(maps)).tolist())
    mapped = torch.cat([rows @ matrix for rows, matrix in zip(groups, maps, strict=True)])
    return mapped.index_select(0, order.argsort())
