"""The two operators of Query2Box (Ren, Hu and Leskovec, ICLR 2020)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding
from torch_geometric.nn.inits import reset


class Box(NamedTuple):
    """The points within `offset` of `center` in every channel. Both are `[..., channels]`.

    Attributes:
        center: The boxes' middles.
        offset: Their half widths.

    Example:
        >>> rk.nn.Box.at(torch.ones(2))
        Box(center=tensor([1., 1.]), offset=tensor([0., 0.]))
    """

    center: Tensor
    offset: Tensor

    @classmethod
    def at(cls, x: Tensor) -> Box:
        """The boxes that hold only these points.

        Args:
            x: `[..., channels]`. The points.

        Returns:
            Boxes whose offsets are 0.
        """
        return cls(x, torch.zeros_like(x))


class BoxProjection(nn.Module):
    """Follows a relation: `center + c_r` and `offset + |o_r|`.

    Args:
        channels: The width of a box.
        num_relations: The number of relations.
        scale: `c_r` starts uniform within this of 0, and `o_r` between 0 and this.

    Shapes: boxes `[..., channels]` and `edge_type` `[...]` give boxes `[..., channels]`.

    Example:
        >>> start = rk.nn.Box.at(torch.randn(1, 8))
        >>> rk.nn.BoxProjection(8, num_relations=2)(start, torch.tensor([1])).offset.shape
        torch.Size([1, 8])
    """

    def __init__(self, channels: int, num_relations: int, scale: float = 0.1) -> None:
        super().__init__()
        self.scale = scale
        self.center = nn.Parameter(torch.empty(num_relations, channels))
        self.offset = nn.Parameter(torch.empty(num_relations, channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.center, -self.scale, self.scale)
        nn.init.uniform_(self.offset, 0, self.scale)

    def forward(self, box: Box, edge_type: Tensor) -> Box:
        """Follow one relation from each box.

        Args:
            box: `[..., channels]`.
            edge_type: `[...]`. The relations.

        Returns:
            The moved and widened boxes.
        """
        shift, growth = embedding(edge_type, self.center), embedding(edge_type, self.offset).abs()
        return Box(box.center + shift, box.offset + growth)


class BoxIntersection(nn.Module):
    r"""A box for what several have in common, whatever their order.

    With a softmax for each channel:

    ```math
    \text{center} = \sum_i \text{softmax}_i(\text{MLP}(\text{center}_i)) \odot \text{center}_i \\
    \text{offset} = \min_i \text{offset}_i
        \odot σ(\text{Linear}(\text{mean}_i \, \text{relu}(\text{Linear}(\text{offset}_i))))
    ```

    Args:
        channels: The width of a box.
        hidden_channels: The width of both small networks; by default `channels`, as in the paper.

    Shapes: boxes `[branches, ..., channels]` give boxes `[..., channels]`.

    Example:
        >>> rk.nn.BoxIntersection(8)(rk.nn.Box.at(torch.randn(2, 5, 8))).center.shape
        torch.Size([5, 8])
    """

    def __init__(self, channels: int, hidden_channels: int | None = None) -> None:
        super().__init__()
        hidden = hidden_channels or channels
        self.attention = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        self.encode, self.shrink = nn.Linear(channels, hidden), nn.Linear(hidden, channels)

    def reset_parameters(self) -> None:
        for part in self.children():
            reset(part)

    def forward(self, boxes: Box) -> Box:
        """Intersect along the first dimension.

        Args:
            boxes: `[branches, ..., channels]`.

        Returns:
            Boxes `[..., channels]`.
        """
        center = (self.attention(boxes.center).softmax(0) * boxes.center).sum(0)
        share = self.shrink(self.encode(boxes.offset).relu().mean(0)).sigmoid()
        first, *others = boxes.offset.unbind()
        for other in others:  # Several times faster than `amin`, with the backward pass.
            first = first - (first - other).relu()
        return Box(center, first * share)
