"""`pass_messages` for a range of nodes at a time, as in-place sweeps need."""

import numpy as np
import torch
from torch import Tensor

from refactor_kg.ops.messages import cpu, cpu_kernels
from refactor_kg.ops.messages.hypergraph import Hypergraph

CHANNELS = 32


class RangeMessages:
    """The CPU kernel over states `x` that the caller changes in place. No gradients flow.

    `x` and `out` are float32 arrays `[nodes, CHANNELS]`, and every weight is 1.
    """

    def __init__(self, graph: Hypergraph, gate: Tensor) -> None:
        if gate.shape != (graph.num_facts,):
            raise ValueError(f"gate must be [{graph.num_facts}], got {list(gate.shape)}")
        x = torch.zeros(graph.num_nodes, CHANNELS, dtype=torch.float32)
        weight = x.new_ones(graph.num_weights, CHANNELS)
        structure = graph.ptr, graph.node_ptr, graph.incidence, graph.further
        self._arguments = cpu.kernel_arguments(x, weight, gate.float(), None, *structure)
        self.x, self.out = x.numpy(), np.zeros_like(x.numpy())

    def update(self, start: int, stop: int) -> None:
        """Compute `out[start:stop]`, in time proportional to those nodes' slots."""
        if not 0 <= start <= stop <= len(self.x):
            raise IndexError(f"nodes {start} to {stop} are out of range: there are {len(self.x)}")
        cpu_kernels.forward(np.array([start, stop]), *self._arguments, self.out, 0, 1)
