import torch
from torch import Tensor, nn
from torch_geometric.utils import cumsum, scatter

from refactor_kg.nn.checks import check_length, check_states, checked_edges
from refactor_kg.nn.conv.fused import FusedMessagePassing
from refactor_kg.nn.kge.factorization import FACTORIZATIONS
from refactor_kg.ops.dense.softmax import log_normaliser, softmax_messages

OPTIMIZERS = ("sgd", "adagrad")


class ReFactorConv(FusedMessagePassing):
    r"""One optimiser step on a factorization model's entity states, as message passing.

    From "ReFactor GNNs: Revisiting Factorisation-based Models from a Message-Passing Perspective"
    (Chen et al., NeurIPS 2022). With SGD and DistMult the result is `x − step_size · ∇ₓ L`, where

    ```math
    L = \sum_{(h, r, t)}
        \Big[ -\log \frac{\exp ⟨x_h, w_r, x_t⟩}{\sum_u \exp ⟨x_h, w_r, x_u⟩}
        + \text{n3} \cdot (‖x_h‖_3^3 + ‖x_t‖_3^3) \Big]
    ```

    Edges are used as given: add reversed ones, with their own types, to predict heads too.

    Args:
        channels: The width of the states. For ComplEx, real parts fill the first half.
        num_relations: The number of edge types.
        step_size: The optimiser's learning rate.
        n3: The weight of the N3 regulariser.
        optimizer: `"sgd"` or `"adagrad"`.
        factorization: `"distmult"` or `"complex"`.
        num_samples: Estimate each softmax from this many random nodes per graph, drawn anew in
            each call. The edge's loss is then `−log(e^s_t / (e^s_t + N/K · Σ_sample e^s_u))`.
            By default, and for graphs with no more nodes than this, the softmax is exact.

    Shapes:
        x `[nodes, channels]`, edge_index `[2, edges]`, edge_type `[edges]` → `[nodes, channels]`

    Example:
        >>> edge_index, edge_type = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 1])
        >>> rk.nn.ReFactorConv(8, num_relations=2)(torch.randn(3, 8), edge_index, edge_type).shape
        torch.Size([3, 8])
    """

    def __init__(
        self,
        channels: int,
        num_relations: int,
        step_size: float = 0.1,
        n3: float = 0.0,
        optimizer: str = "sgd",
        factorization: str = "distmult",
        num_samples: int | None = None,
    ) -> None:
        super().__init__()
        if optimizer not in OPTIMIZERS:
            raise ValueError(f"optimizer must be one of {OPTIMIZERS}, got {optimizer!r}")
        if factorization not in FACTORIZATIONS:
            choices = tuple(FACTORIZATIONS)
            raise ValueError(f"factorization must be one of {choices}, got {factorization!r}")
        if channels % FACTORIZATIONS[factorization].parts:
            raise ValueError(f"ComplEx needs an even number of channels, got {channels}")
        if num_samples is not None and num_samples < 1:
            raise ValueError(f"num_samples must be positive, got {num_samples}")
        self.channels = self.in_channels = self.out_channels = channels
        self.num_relations = num_relations
        self.step_size, self.n3, self.num_samples = step_size, n3, num_samples
        self.optimizer, self.factorization = optimizer, FACTORIZATIONS[factorization]
        self.relation = nn.Embedding(num_relations, channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.xavier_uniform_(self.relation.weight)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        batch: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
        squares: Tensor | None = None,
        priority: Tensor | None = None,
        graph_size: int | None = None,
    ) -> Tensor:
        """Take one step.

        Args:
            x: `[nodes, channels]`. The states.
            edge_index: `[2, edges]`. Each edge's ends.
            edge_type: `[edges]`. Each edge's relation.
            batch: `[nodes]`, sorted. Each node's graph; a softmax stays within its graph.
            edge_weight: `[edges]`. Scales each edge's whole loss, so 0 equals deletion.
            squares: `[nodes, channels]`. AdaGrad's sum of squared gradients, which this step adds
                to in place. Without it the sum starts at 0.
            priority: `[nodes]`. Sample each graph's nodes of highest priority, not random ones.
            graph_size: The size of a graph of which `x` has only the facts' members and the sample.

        Returns:
            `[nodes, channels]`: the new states.
        """
        x = self._checked_states(x, batch, squares, priority, graph_size)
        edges = checked_edges(edge_index, edge_type, 2, x.size(0), self.num_relations)
        gate = self.masked_edge_gate(edge_weight, *edges, x)
        return self._step(x, self._gradient(x, *edges, batch, gate, priority, graph_size), squares)

    def query(self, head: Tensor, edge_type: Tensor) -> Tensor:
        """The vectors whose dot product with a tail's state is the edge's score.

        Args:
            head: `[edges, channels]`. The heads' states.
            edge_type: `[edges]`. Each edge's relation.

        Returns:
            `[edges, channels]`.

        Example:
            >>> rk.nn.ReFactorConv(8, 2).query(torch.randn(1, 8), torch.tensor([1])).shape
            torch.Size([1, 8])
        """
        return self.factorization.multiply(head, self.relation(edge_type))

    def _step(self, x: Tensor, gradient: Tensor, squares: Tensor | None) -> Tensor:
        if self.optimizer == "adagrad":
            total = gradient.square() if squares is None else squares + gradient.square()
            if squares is not None:
                squares.copy_(total.detach())
            # The floor keeps the root's derivative finite at nodes without messages.
            gradient = gradient * total.clamp(min=1e-20).rsqrt()
        return torch.add(x, gradient, alpha=-self.step_size)

    def _gradient(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        batch: Tensor | None,
        gate: Tensor | None,
        priority: Tensor | None,
        graph_size: int | None,
    ) -> Tensor:
        weight, (head, tail) = self.relation.weight, edge_index
        edge_weight = x.new_ones(head.size(0)) if gate is None else gate.to(x.dtype)

        # Edges with the same head and relation share one softmax.
        pairs, query_of_edge = torch.unique(
            head * self.num_relations + edge_type, return_inverse=True
        )
        query_head, query_type = pairs // self.num_relations, pairs % self.num_relations
        query_weight = weight.index_select(0, query_type)
        query = self.factorization.multiply(x.index_select(0, query_head), query_weight)
        mean, count, gradient, pull = self._softmax(
            x, query, query_head, query_of_edge, tail, edge_weight, batch, priority, graph_size
        )
        to_head = self.factorization.multiply(mean, self.factorization.conjugate(query_weight))
        gradient = gradient.index_add(0, query_head, to_head * count[:, None])
        gate = gate if pull is edge_weight else pull
        gradient = gradient - self.factorization.score_gradient(
            x, weight, edge_index, edge_type, gate
        )
        if self.n3:
            degree = scatter(edge_weight.repeat(2), edge_index.flatten(), dim_size=x.size(0))
            gradient = gradient + self._n3_gradient(x, degree)
        return gradient

    def _softmax(
        self,
        x: Tensor,
        query: Tensor,
        query_node: Tensor,  # Ascending: a node of each query's graph.
        query_of_edge: Tensor,
        tail: Tensor,
        edge_weight: Tensor,
        batch: Tensor | None,
        priority: Tensor | None,
        graph_size: int | None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each query's expected answer and weight; the global term; each edge's weight."""
        node_ptr = _graph_ptr(batch, x)
        query_ptr = torch.searchsorted(query_node, node_ptr)
        key, key_ptr, sample, pull = x, node_ptr, None, edge_weight
        if self.num_samples is not None and (graph_size or x.size(0)) > self.num_samples:
            sample, key_ptr = _sample(node_ptr, batch, x.size(0), self.num_samples, priority)
            key = x.index_select(0, sample)
            graph = torch.searchsorted(node_ptr, query_node[query_of_edge], right=True) - 1
            size = node_ptr.diff() if graph_size is None else node_ptr.new_full((1,), graph_size)
            scale = (size.to(x.dtype) / key_ptr.diff())[graph]
            others = log_normaliser(query, key, query_ptr, key_ptr)[query_of_edge] + scale.log()
            score = (query.index_select(0, query_of_edge) * x.index_select(0, tail)).sum(1)
            pull = edge_weight * torch.where(scale > 1, torch.sigmoid(others - score), 1)
        count = scatter(pull, query_of_edge, dim_size=query.size(0))
        mean, push = softmax_messages(query, key, count, query_ptr, key_ptr)
        push = push if sample is None else torch.zeros_like(x).index_copy(0, sample, push)
        return mean, count, push, pull

    def _n3_gradient(self, x: Tensor, degree: Tensor) -> Tensor:
        return 3 * self.n3 * degree[:, None] * x * self.factorization.modulus(x)

    def _checked_states(
        self,
        x: Tensor,
        batch: Tensor | None,
        squares: Tensor | None,
        priority: Tensor | None,
        graph_size: int | None,
    ) -> Tensor:
        """In the wider of their dtype and the weights'."""
        check_states(x, self.channels)
        check_length(x.size(0), batch=batch, priority=priority)
        if squares is not None and squares.shape != x.shape:
            raise ValueError(f"squares must be {list(x.shape)}, got {list(squares.shape)}")
        if graph_size is not None and (batch is not None or self.num_samples is None):
            raise ValueError("graph_size is for one graph and a layer with num_samples")
        return x.to(torch.promote_types(x.dtype, self.relation.weight.dtype))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, num_relations={self.num_relations})"


def _graph_ptr(batch: Tensor | None, x: Tensor) -> Tensor:
    if batch is None:
        return torch.arange(2, device=x.device) * x.size(0)
    if not torch.compiler.is_compiling() and (batch.diff() < 0).any():
        raise ValueError("batch must give each node's graph, in ascending order")
    return cumsum(torch.unique(batch, return_counts=True)[1])


def _sample(
    node_ptr: Tensor, batch: Tensor | None, num_nodes: int, size: int, priority: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Up to `size` nodes of each graph, and where each graph's nodes start among them."""
    if priority is None:
        priority = torch.rand(num_nodes, device=node_ptr.device)
    key_ptr = cumsum(node_ptr.diff().clamp(max=size))
    if batch is None:
        return priority.topk(size).indices, key_ptr
    order = priority.argsort(descending=True)
    order = order[batch[order].argsort(stable=True)]
    rank = torch.arange(num_nodes, device=batch.device) - torch.searchsorted(batch, batch)
    return order[rank < size], key_ptr
