"""`expand_frontier` on the Numba kernels."""

import numpy as np
import torch
from torch import Tensor

from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.compiling.threads import available_threads, in_parts
from refactor_kg.ops.frontier import cpu_kernels
from refactor_kg.ops.frontier.cpu_kernels import FACTS, PAIRS, SLOTS
from refactor_kg.ops.frontier.pruning import Expansion, Limits, check_size


def expand(
    graph: Adjacency, given: Tensor, condition: Tensor, limits: Limits, visible: Tensor | None
) -> Expansion:
    sources = np.ascontiguousarray(given.cpu(), np.int64)
    conditions, kind = np.unique(np.asarray(condition.cpu(), np.int64), return_inverse=True)
    mask = np.ascontiguousarray([] if visible is None else visible.cpu(), bool)
    buffers, seeds = _buffers(graph, sources, limits), np.full_like(sources, -1)
    sizes = np.zeros((len(sources), len(limits.pairs) + 1, 3), np.int64)
    used = np.zeros((len(conditions), graph.num_roles), bool)
    parts, outputs = len(buffers[0]), (buffers, sizes, seeds, used)
    in_parts(cpu_kernels.explore, parts, graph, mask, sources, kind, limits, *outputs)

    by_hop = sizes.transpose(1, 0, 2)
    ends = by_hop.reshape(-1, 3).cumsum(0).reshape(by_hop.shape)
    starts, totals = (ends - by_hop).transpose(1, 0, 2).copy(), by_hop.sum(1).cumsum(0)
    pairs, facts, slots = totals[-1, [PAIRS, FACTS, SLOTS]].tolist()
    check_size(slots)
    weights, weight_ids = np.flatnonzero(used), np.empty(used.shape, np.int32)
    weight_ids.reshape(-1)[weights] = np.arange(len(weights))
    entity, query, fact = (np.empty(size, np.int64) for size in (pairs, pairs, facts))
    ptr, member, weight_id = (np.empty(size, np.int32) for size in (facts + 1, slots, slots))
    ptr[-1] = slots
    merged = entity, query, fact, ptr, member, weight_id
    in_parts(cpu_kernels.interleave, parts, kind, weight_ids, buffers, sizes, starts, *merged)

    seeds = np.where(seeds < 0, -1, seeds + starts[:, :1, PAIRS])
    weight_kind, weight_role = np.divmod(weights, max(1, graph.num_roles))
    arrays = (
        member,
        ptr,
        weight_id,
        query,
        entity,
        fact,
        seeds,
        conditions[weight_kind],
        weight_role,
    )
    tensors = (torch.from_numpy(array).to(given.device) for array in arrays)
    return Expansion._make([*tensors, totals[:, PAIRS].tolist(), totals[:, FACTS].tolist()])


def _buffers(graph: Adjacency, given: np.ndarray, limits: Limits) -> tuple[np.ndarray, ...]:
    """Room for what each thread finds. Pages that stay unused cost nothing."""
    parts = max(1, min(available_threads(), len(given)))
    queries = -(-len(given) // parts)
    max_pairs, max_facts = (int(limit[:1].sum() + limit[1:][-1:].sum()) for limit in limits)
    pairs = min(max_pairs + given.shape[1], graph.num_entities)
    facts = min(max_facts, graph.num_facts)
    slots = min(facts * graph.max_arity, len(graph.member))
    return tuple(
        np.empty((parts, queries * room), np.int32) for room in (pairs, facts, facts, slots, slots)
    )
