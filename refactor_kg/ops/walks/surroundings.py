"""A bounded sample of the facts around some entities, for passing messages to those alone."""

from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.facts.devices import moved
from refactor_kg.facts.fact_table import expand_ranges, offsets
from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.messages.hypergraph import Hypergraph


class Surroundings(NamedTuple):
    """The first nodes are the receivers, whose gated messages estimate those of the whole graph.
    The others only send, and one entity may be both."""

    entity: Tensor  # [nodes]
    graph: Hypergraph  # with roles as weight ids
    gate: Tensor  # [facts of `graph`]: how many facts each stands for


def sample_surroundings(
    graph: Adjacency,
    receivers: Tensor,
    most: int,
    hidden: Tensor,
    generator: torch.Generator,
    device: torch.device,
    kind: Tensor | None = None,
) -> Surroundings:
    """Up to `most` facts for each receiver, evenly spaced, so that its roles keep their shares.

    Args:
        hidden: Facts that send nothing.
        kind: `[entities]`: senders of one kind would send the same, so they share a node.
    """
    ptr, member, role, node_groups, _, group_ptr, entry_fact, degree = map(
        torch.from_numpy, graph[:8]
    )
    size = degree[receivers].long()
    stride = (size.double() / most).clamp(min=1)
    phase = torch.rand(len(receivers), generator=generator)
    owner, turn = expand_ranges(torch.zeros_like(size), size.clamp(max=most))
    step = ((turn + phase[owner].double()) * stride[owner]).long()
    fact = entry_fact[group_ptr[node_groups[receivers]][owner] + step]
    arity = (ptr[fact + 1] - ptr[fact]).long()
    copy, slot = expand_ranges(ptr[fact].long(), arity)
    entity, node = member[slot].long(), owner[copy]
    is_sender = entity != receivers[node]
    senders = entity[is_sender]
    kinds, place = (senders if kind is None else kind[senders]).unique(return_inverse=True)
    senders = senders.new_empty(len(kinds)).scatter_(0, place, senders)
    node[is_sender] = len(receivers) + place
    # A fact that holds its receiver twice is drawn twice, and each copy sends both messages.
    gate = stride[owner] * ~torch.isin(fact, hidden) / copy[~is_sender].bincount()
    sizes = len(receivers) + len(senders), graph.num_roles
    sampled = Hypergraph.from_slots(node, offsets(arity), role[slot], *sizes)
    return Surroundings(torch.cat([receivers, senders]), *moved((sampled, gate.float()), device))
