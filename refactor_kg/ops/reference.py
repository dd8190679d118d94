"""`pass_messages` in plain torch: any device and dtype, and derivatives of any order."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from refactor_kg.ops.hypergraph import Hypergraph


def pass_messages(
    graph: Hypergraph, x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None
) -> Tensor:
    ptr, (member, weight_id) = graph.ptr.long(), graph.slots.long().unbind(1)
    fact = torch.repeat_interleave(ptr.diff(), output_size=member.size(0))
    start, arity = ptr[fact], ptr.diff()[fact]
    position = torch.arange(member.size(0), device=ptr.device) - start
    messages = weight.index_select(0, weight_id)
    for shift in range(1, graph.max_arity):
        other = (position + shift) % arity
        factor = x.index_select(0, member[start + other])
        if offset is not None:
            factor = factor + offset.index_select(0, other)
        messages = messages * torch.where((shift < arity)[:, None], factor, 1)
    if gate is not None:
        messages = messages * gate[fact, None]
    return scatter(messages, member, dim=0, dim_size=graph.num_nodes)
