"""A graph as PyG's `HeteroData`, by its entities' types."""

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from refactor_kg.facts.rows import factorize
from refactor_kg.graph.interchange.pyg import Names

UNTYPED = "entity"
# Not `names` as in `to_pyg`: `to_homogeneous` would keep it, but number the relations anew.
NAMES = "typed_names"


def to_hetero(triples: Tensor, names: Names, x: Tensor | None) -> HeteroData:
    entities, data = names.entities, HeteroData()
    kinds, kind = factorize(entities.types.get(name, UNTYPED) for name in entities)
    kind = kind.to(triples.device)
    place = torch.empty_like(kind)  # Among the entities of its type.
    for name, ids in zip(kinds, _grouped(kind), strict=True):
        place[ids] = torch.arange(len(ids), device=ids.device)
        data[name].num_nodes, data[name].entity_id = len(ids), ids
        data[name].x = None if x is None else x[ids]
    head, relation, tail = triples.T
    key = (relation * len(kinds) + kind[head]) * len(kinds) + kind[tail]
    for facts in _grouped(key):
        source, edge_relation, target = triples[facts[0]].tolist()
        edge_type = kinds[kind[source]], names.relations[edge_relation], kinds[kind[target]]
        data[edge_type].edge_index = torch.stack([place[head[facts]], place[tail[facts]]])
    setattr(data, NAMES, names)
    return data


def _grouped(key: Tensor) -> tuple[Tensor, ...]:
    """The places of each distinct key, by rising key."""
    ordered, order = key.sort(stable=True)
    sizes = ordered.unique_consecutive(return_counts=True)[1].tolist()
    return order.split(sizes) if sizes else ()
