"""The library's one sparse operation."""

from functools import reduce
from typing import Literal

import torch
from torch import Tensor

from refactor_kg.ops.messages import cpu, gpu, reference
from refactor_kg.ops.messages.hypergraph import Hypergraph

Backend = Literal["cpu", "triton", "reference"]
_BACKENDS = {
    "cpu": cpu.pass_messages,
    "triton": gpu.pass_messages,
    "reference": reference.pass_messages,
}
_KERNEL_DTYPES = (torch.float32, torch.float64)


def pass_messages(
    graph: Hypergraph,
    x: Tensor,
    weight: Tensor,
    gate: Tensor | None = None,
    offset: Tensor | None = None,
    *,
    backend: Backend | None = None,
) -> Tensor:
    r"""Send each member of each fact the product of the other members, and sum per node.

    ```math
    \text{out}_v = \sum_{\text{facts } f} \sum_{i: f_i = v} \text{gate}_f \cdot
        \text{weight}_{\text{weight_id}(f, i)} \odot \prod_{j ≠ i} (x_{f_j} + \text{offset}_j)
    ```

    When a fact's slots share a weight, this is the gradient of the facts' multilinear score.

    Args:
        graph: The facts and their weight ids.
        x: `[num_nodes, channels]`.
        weight: `[num_weights, channels]`.
        gate: `[num_facts]`; 1 by default.
        offset: `[at least max_arity, channels]`; 0 by default.
        backend: By default the threaded kernel for float32 and float64 on the CPU, and the
            plain-torch reference for everything else. `"triton"` takes the same two dtypes on
            CUDA. It is never the default, since it hasn't yet run on a GPU.

    Returns:
        `[num_nodes, channels]`, in the promoted dtype of the inputs.

    Example:
        >>> graph = rk.nn.Hypergraph.from_rows(torch.tensor([[0, 1, 2]]), torch.tensor([0]), 3, 1)
        >>> x = torch.tensor([[2.0], [3.0], [5.0]])
        >>> rk.nn.pass_messages(graph, x, weight=torch.ones(1, 1)).tolist()
        [[15.0], [10.0], [6.0]]
    """
    _check_shapes(graph, x, weight, gate, offset)
    given = [tensor for tensor in (x, weight, gate, offset) if tensor is not None]
    dtype = reduce(torch.promote_types, [tensor.dtype for tensor in given])
    suits_kernel = x.device.type == "cpu" and dtype in _KERNEL_DTYPES
    if backend is None:
        backend = "cpu" if suits_kernel else "reference"
    if backend not in _BACKENDS:
        raise ValueError(f"backend must be one of {list(_BACKENDS)}, got {backend!r}")
    if (backend == "cpu" and not suits_kernel) or (
        backend == "triton" and dtype not in _KERNEL_DTYPES
    ):
        raise ValueError(f"the {backend} back end can't take {dtype} on {x.device}")
    gate = None if gate is None else gate.to(dtype)
    offset = None if offset is None else offset.to(dtype)
    return _BACKENDS[backend](graph, x.to(dtype), weight.to(dtype), gate, offset)


def _check_shapes(
    graph: Hypergraph, x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None
) -> None:
    num_nodes, num_facts = graph.num_nodes, graph.num_facts
    if x.dim() != 2 or x.size(0) != num_nodes:
        raise ValueError(f"x must be [{num_nodes}, channels], got {list(x.shape)}")
    channels = x.size(1)
    if weight.shape != (graph.num_weights, channels):
        expected = [graph.num_weights, channels]
        raise ValueError(f"weight must be {expected}, got {list(weight.shape)}")
    if gate is not None and gate.shape != (num_facts,):
        raise ValueError(f"gate must be [{num_facts}], got {list(gate.shape)}")
    if offset is not None and (offset.shape[1:] != (channels,) or offset.size(0) < graph.max_arity):
        expected_shape = f"[at least {graph.max_arity}, {channels}]"
        raise ValueError(f"offset must be {expected_shape}, got {list(offset.shape)}")
