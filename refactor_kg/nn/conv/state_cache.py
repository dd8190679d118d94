import torch
from torch import Tensor, nn

from refactor_kg.nn.checks import checked_ids
from refactor_kg.nn.conv.refactor_conv import ReFactorConv


class StateCache(nn.Module):
    """Entity states kept between mini-batches, so that `depth` layers cost as much as one.

    A call reads the states, applies one layer and writes the result back. After `depth` passes
    over the edges the states return to `features`. With `depth=None` they never do, and become
    the embeddings of the factorization model itself.

        cache = StateCache(features, depth=3)
        for _ in range(passes):
            for edge_index, edge_type in batches:
                x = cache(conv, edge_index, edge_type)  # gradients reach this one layer
            cache.end_pass()

    Args:
        features: `[nodes, channels]`, the states before any layer.
        depth: The number of passes between clearings.
        initial_squares: Where AdaGrad's sums of squared gradients start.
    """

    features: Tensor
    x: Tensor
    squares: Tensor

    def __init__(self, features: Tensor, depth: int | None, initial_squares: float = 0.0) -> None:
        super().__init__()
        if depth is not None and depth < 1:
            raise ValueError(f"depth must be positive or None, got {depth}")
        self.depth, self.initial_squares = depth, initial_squares
        self.register_buffer("features", features.detach())
        self.register_buffer("x", None)
        self.register_buffer("squares", None)
        self.clear()

    def clear(self) -> None:
        self.x = self.features.clone()
        self.squares = torch.full_like(self.features, self.initial_squares)
        self.passes = 0

    def forward(
        self, conv: ReFactorConv, edge_index: Tensor, edge_type: Tensor, **options: Tensor | None
    ) -> Tensor:
        """Apply `conv` to the cached states; `options` go to its `forward`."""
        x = conv(self.x, edge_index, edge_type, squares=self.squares, **options)
        self.x = x.detach()
        return x

    def update_rows(
        self,
        conv: ReFactorConv,
        edge_index: Tensor,
        edge_type: Tensor,
        sample: Tensor,
        wanted: Tensor,
    ) -> Tensor:
        """A call in time that follows the edges and not the nodes, since it changes `x` in place.

        `sample` has the `conv.num_samples` nodes of the global term. Returns the rows `wanted`.
        """
        ids = checked_ids(torch.cat([edge_index.flatten(), sample, wanted]), "node", len(self.x))
        nodes, place = ids.unique(return_inverse=True)
        ends, sampled, asked = place.split([edge_index.numel(), len(sample), len(wanted)])
        x, squares = self.x.index_select(0, nodes), self.squares.index_select(0, nodes)
        priority = torch.zeros_like(nodes).index_fill_(0, sampled, 1)
        x = conv(
            x,
            ends.view(2, -1),
            edge_type,
            squares=squares,
            priority=priority,
            graph_size=len(self.x),
        )
        self.x.index_copy_(0, nodes, x.detach().to(self.x))
        self.squares.index_copy_(0, nodes, squares)
        return x.index_select(0, asked)

    def end_pass(self) -> None:
        """Note that every edge has been seen once more."""
        self.passes += 1
        if self.passes == self.depth:
            self.clear()

    def extra_repr(self) -> str:
        return f"{len(self.features)} nodes, depth={self.depth}"
