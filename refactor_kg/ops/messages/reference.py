"""`pass_messages` in plain torch: any device and dtype, and derivatives of any order."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from refactor_kg.ops.messages.hypergraph import Hypergraph
from refactor_kg.ops.messages.segments import suits_segments, sum_segments


def pass_messages(
    graph: Hypergraph, x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None
) -> Tensor:
    ptr, (member, weight_id) = graph.ptr.long(), graph.slots.long().unbind(1)
    by_node = suits_segments(x)
    slot = member.argsort(stable=True) if by_node else torch.arange(member.size(0), device=x.device)
    fact = torch.repeat_interleave(ptr.diff(), output_size=member.size(0))[slot]
    start, arity = ptr[fact], ptr.diff()[fact]
    position = slot - start
    messages = weight.index_select(0, weight_id[slot])
    for shift in range(1, graph.max_arity):
        other = (position + shift) % arity
        factor = x.index_select(0, member[start + other])
        if offset is not None:
            factor = factor + offset.index_select(0, other)
        messages = messages * torch.where((shift < arity)[:, None], factor, 1)
    if gate is not None:
        messages = messages * gate[fact, None]
    if by_node:
        return sum_segments(messages, member[slot], graph.num_nodes)
    return scatter(messages, member, dim=0, dim_size=graph.num_nodes)
