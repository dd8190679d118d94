import torch
from torch import Tensor, nn

from refactor_kg.nn.checks import checked_ids
from refactor_kg.nn.conv.hyperedges import as_hyperedge_index
from refactor_kg.nn.conv.refactor_conv import ReFactorConv
from refactor_kg.nn.conv.refactor_hypergraph_conv import ReFactorHypergraphConv


class StateCache(nn.Module):
    """Entity states kept between mini-batches, so that `depth` layers cost as much as one.

    A call reads the states, applies one layer and writes the result back. After `depth` passes
    over the edges the states return to `features`. With `depth=None` they never do, and become
    the embeddings of the factorization model itself.

    Args:
        features: `[nodes, channels]`, the states before any layer.
        depth: The number of passes between clearings.
        initial_squares: Where AdaGrad's sums of squared gradients start.

    Example:
        >>> edge_index, edge_type = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 1])
        >>> conv, cache = rk.nn.ReFactorConv(8, 2), rk.nn.StateCache(torch.randn(3, 8), depth=2)
        >>> for _ in range(2):
        ...     x = cache(conv, edge_index, edge_type)  # Gradients reach this one layer.
        ...     cache.end_pass()
        >>> torch.equal(cache.x, cache.features)
        True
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
        """Return to the features, and reset AdaGrad's sums.

        Example:
            >>> cache = rk.nn.StateCache(torch.zeros(1, 2), depth=None)
            >>> cache.x += 1
            >>> cache.clear()
            >>> cache.x
            tensor([[0., 0.]])
        """
        self.x = self.features.clone()
        self.squares = torch.full_like(self.features, self.initial_squares)
        self.passes = 0

    def forward(
        self, conv: ReFactorConv, edge_index: Tensor, edge_type: Tensor, **options: Tensor | None
    ) -> Tensor:
        """Apply `conv` to the cached states, and keep the result.

        Args:
            conv: A `ReFactorConv` or a `ReFactorHypergraphConv`.
            edge_index: The batch's facts, in the form that `conv` takes.
            edge_type: Their relations.
            **options: For the layer's `forward`.

        Returns:
            `[nodes, channels]`: the new states.
        """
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

        Args:
            conv: A `ReFactorConv` or a `ReFactorHypergraphConv`.
            edge_index: The batch's facts, in the form that `conv` takes.
            edge_type: Their relations.
            sample: The `conv.num_samples` nodes of the global term.
            wanted: The nodes whose new states to return.

        Returns:
            `[len(wanted), channels]`.

        Example:
            >>> edge_index, edge_type = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 1])
            >>> conv, node = rk.nn.ReFactorConv(8, 2, num_samples=1), torch.tensor([50])
            >>> cache = rk.nn.StateCache(torch.randn(99, 8), depth=None)
            >>> cache.update_rows(conv, edge_index, edge_type, sample=node, wanted=node).shape
            torch.Size([1, 8])
        """
        ends, hyperedge = edge_index, edge_index[:0]
        if isinstance(conv, ReFactorHypergraphConv) and not conv.plain_edges:
            ends, hyperedge = as_hyperedge_index(edge_index, edge_type, conv.plain_edges).split(1)
        ids = checked_ids(torch.cat([ends.flatten(), sample, wanted]), "node", len(self.x))
        nodes, place = ids.unique(return_inverse=True)
        renumbered, sampled, asked = place.split([ends.numel(), len(sample), len(wanted)])
        x, squares = self.x.index_select(0, nodes), self.squares.index_select(0, nodes)
        priority = torch.zeros_like(nodes).index_fill_(0, sampled, 1)
        x = conv(
            x,
            torch.cat([renumbered.view(ends.shape), hyperedge]),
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
