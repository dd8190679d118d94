"""`pass_messages` in plain torch: any device and dtype, and derivatives of any order."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from refactor_kg.ops.hypergraph import FACT, POSITION, WEIGHT, Hypergraph


def pass_messages(
    graph: Hypergraph, x: Tensor, weight: Tensor, gate: Tensor | None, offset: Tensor | None
) -> Tensor:
    fact, position = graph.incidence[FACT].long(), graph.incidence[POSITION].long()
    member, start = graph.slots[0].long(), graph.ptr[fact].long()
    arity = graph.ptr[fact + 1] - start
    messages = weight.index_select(0, graph.incidence[WEIGHT])
    for shift in range(1, graph.max_arity):
        other = (position + shift) % arity
        factor = x.index_select(0, member[start + other])
        if offset is not None:
            factor = factor + offset.index_select(0, other)
        messages = messages * torch.where((shift < arity)[:, None], factor, 1)
    if gate is not None:
        messages = messages * gate[fact, None]
    return scatter(messages, member[start + position], dim=0, dim_size=graph.num_nodes)
