"""Entities that a box holds only because it was moved there from them."""

from functools import reduce

import torch
from torch import Tensor

from refactor_kg.logic.query_tree import Hop, Intersection, Lookup, Node, Union
from refactor_kg.tasks.queries.search import TreeSearch


def on_wrong_side(node: Node, proof: TreeSearch) -> Tensor:
    """`[entities]`: those that stand where the last hop starts, and that it wouldn't lead to."""
    marked = torch.zeros(proof.scorer.num_entities, dtype=torch.bool)
    match node:
        case Intersection(parts) | Union(parts):
            combine = torch.logical_and if isinstance(node, Union) else torch.logical_or
            return reduce(combine, (on_wrong_side(part, proof) for part in parts))
        case Lookup(query=query) | Hop(query=query):
            facts, position = proof.scorer.graph_index.facts, int(query.position)
            pairs = facts.member.view(-1, 2)[facts.relation == query.relation]
            starts, ends = pairs[:, 1 - position], pairs[:, position]
            is_start = marked.index_fill(0, starts, True)
            if isinstance(node, Lookup):
                sources = query.rows[0, 1 - position, None]
            else:
                sources = proof.values[node.source].nonzero()[:, 0]
            # One of several sources may be reached from another.
            if len(sources) == 1 and (starts != ends).all():
                marked[sources] = True
            return marked if is_start[ends].any() else marked | is_start
    return marked
