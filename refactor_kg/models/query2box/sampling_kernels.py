"""The loops of `QuerySampler`.

A hop that asks for a role takes the step `role ^ 1`, so walking it backwards takes the step `role`.
"""

from typing import Any

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.walks.links import Links


@compiled
def _pick(ptr: Array, row: int, draw: float) -> int:
    return ptr[row] + int(draw * (ptr[row + 1] - ptr[row]))


@compiled
def walk_back(links: Links, answer: Array, draws: Array, anchor: Array, role: Array) -> None:
    """Fill in `anchor[branch, query]`, and the roles `[hop, branch, query]` that lead from it.

    A query's first branch comes with its last role, and with the entity before that as its anchor.
    """
    hops, branches, queries = role.shape
    for query in range(queries):
        for branch in range(branches):
            entity = answer[query] if branch else anchor[0, query]
            for hop in range(hops - 1 - (branch == 0), -1, -1):
                group = _pick(links.node_groups, entity, draws[hop, branch, query, 0])
                role[hop, branch, query] = links.group_step[group]
                entity = links.other[_pick(links.group_ptr, group, draws[hop, branch, query, 1])]
            anchor[branch, query] = entity


@compiled
def _links_along(links: Links, entity: int, step: int) -> tuple[Any, Any]:
    for group in range(links.node_groups[entity], links.node_groups[entity + 1]):
        if links.group_step[group] == step:
            return np.int64(links.group_ptr[group]), np.int64(links.group_ptr[group + 1])
    return np.int64(0), np.int64(0)


@compiled
def _reach(
    links: Links, anchor: int, roles: Array, found: Array, is_found: Array
) -> tuple[int, int]:
    """The range of `found` with the path's ends, which `is_found` marks until the caller clears it.

    The range is empty if the path crosses more facts than `found` has room for.
    """
    start, stop, crossed = 0, 1, 1
    found[0], is_found[anchor] = anchor, True
    for role in roles:
        is_found[found[start:stop]] = False
        end = stop
        for entity in found[start:stop]:
            first, last = _links_along(links, entity, role ^ 1)
            crossed += last - first
            if crossed > len(found):
                is_found[found[stop:end]] = False
                return 0, 0
            for reached in links.other[first:last]:
                found[end] = reached
                end += not is_found[reached]
                is_found[reached] = True
        start, stop = stop, end
    return start, stop


@compiled
def mark_non_answers(
    links: Links,
    anchor: Array,
    role: Array,
    role_ptr: Array,
    candidate: Array,
    source: Array,
    found: Array,
    is_found: Array,
    out: Array,
) -> None:
    """Set `out[query, candidate]` where some branch doesn't lead to the candidate.

    The last hop is taken backwards, so that it costs nothing to pass a hub: `role_ptr` groups the
    candidates' facts by role, and each has the `source` at its other end.
    """
    missed = np.empty(out.shape[1], np.bool_)
    for query in range(anchor.shape[1]):
        for branch in range(len(anchor)):
            path, last = role[:-1, branch, query], role[-1, branch, query]
            start, stop = _reach(links, anchor[branch, query], path, found, is_found)
            missed[:] = stop > start
            for fact in range(role_ptr[last], role_ptr[last + 1]):
                if is_found[source[fact]]:
                    missed[candidate[fact]] = False
            is_found[found[start:stop]] = False
            for column in range(len(missed)):
                out[query, column] |= missed[column]
