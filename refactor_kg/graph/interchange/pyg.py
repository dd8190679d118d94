"""A graph to and from the tensors that PyG's layers, loaders and transforms expect."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.data.hypergraph_data import HyperGraphData as PyGHypergraph

from refactor_kg.errors import InputError
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import (
    PLAIN_RELATION,
    NumberedFacts,
    first_occurrences,
    without_duplicates,
)
from refactor_kg.facts.validation import as_features, as_ids
from refactor_kg.facts.vocabulary import Vocabulary
from refactor_kg.graph.interchange.edge_masks import in_split
from refactor_kg.graph.interchange.pyg_data import (
    HypergraphData,
    TripleData,
    hyperedge_index,
    hyperedge_table,
)


@dataclass(frozen=True, eq=False)
class Names:
    """What a graph's ids stand for, as one object that PyG neither slices nor moves."""

    entities: Vocabulary
    relations: Vocabulary
    arity: Tensor


def to_pyg(table: FactTable, names: Names, x: Tensor | None) -> Data:
    relation, num_nodes = table.relation.clone(), len(names.entities)
    entity_id = torch.arange(num_nodes, device=relation.device)
    nodes = {"x": x, "num_nodes": num_nodes, "entity_id": entity_id, "names": names}
    if (names.arity == 2).all():
        edge_index = torch.stack([table.member[0::2], table.member[1::2]])
        count = torch.ones_like(relation, dtype=torch.int32)
        return TripleData(edge_index=edge_index, edge_type=relation, edge_count=count, **nodes)
    return HypergraphData(hyperedge_index=hyperedge_index(table), hyperedge_type=relation, **nodes)


def facts_in_data(
    data: Data, entities: Any, relations: Any, mask: str | None
) -> tuple[NumberedFacts, Tensor | None]:
    if not isinstance(data, Data) or "fact_type" in data:
        raise InputError(f"Expected a PyG Data or HeteroData, not {quote(data)}.")
    if isinstance(data, Batch) and entities is None and "entity_id" in data:
        raise InputError(
            "A batch's graphs have names of their own. Convert each of to_data_list()."
        )
    names = data["names"] if "names" in data and isinstance(data["names"], Names) else None
    if entities is None and names:
        entities = names.entities.names(data.entity_id)
    table = _table(data)
    if relations is None:
        relations = _relation_names(data, table, names)
    entities = node_names(entities, data, id_count(table.member))
    relations = _by_id(relations, "relation")
    if names:
        entities = entities.described_like(names.entities)
        relations = relations.described_like(names.relations)
    as_ids(table.member, "The nodes' ids", len(entities))
    as_ids(table.relation, "The edges' types", len(relations))
    arity = _arity(table, relations, names)
    table = in_split(table, [(data.to_dict(), len(table))], mask, len(entities))
    facts = NumberedFacts(without_duplicates(table), entities, relations, arity)
    return facts, as_features(data.x, len(entities))


def node_names(given: Any, nodes: Any, num_used: int, prefix: str = "") -> Vocabulary:
    """The given names of the nodes in a `Data` or a node store, or else their numbers."""
    count = nodes.num_nodes if "num_nodes" in nodes or "x" in nodes else None
    if given is None:
        given = [f"{prefix}{i}" for i in range(num_used if count is None else count)]
    names = _by_id(given, "entity")
    if count not in (None, len(names)):
        raise InputError(f"There are {count} nodes, but entities has {len(names)} names for them.")
    return names


def id_count(ids: Tensor) -> int:
    return int(ids.max()) + 1 if len(ids) else 0


def index_rows(index: Any, what: str) -> tuple[Tensor, Tensor]:
    if not isinstance(index, Tensor) or index.dim() != 2 or len(index) != 2:
        raise InputError(f"{what} must be a tensor with two rows, not {quote(index)}.")
    return as_ids(index[0], what), as_ids(index[1], what)


def edge_table(head: Tensor, relation: Tensor, tail: Tensor) -> FactTable:
    return FactTable.from_rows(relation, torch.stack([head, tail], 1))


def _by_id(names: Any, kind: str) -> Vocabulary:
    if isinstance(names, Mapping | Set):  # Their order needn't be that of the ids.
        raise InputError(f"Expected a list of {kind} names in id order, not {quote(names)}.")
    return Vocabulary(names.tolist() if isinstance(names, Tensor) else names, kind)


def _table(data: Data) -> FactTable:
    if "hyperedge_index" in data:
        return _hyperedges(data, "hyperedge")
    if isinstance(data, PyGHypergraph):  # Its edge_index pairs nodes with hyperedges.
        return _hyperedges(data, "edge")
    head, tail = index_rows(data.edge_index, "edge_index")
    return edge_table(head, _types(data, "edge_type", len(head)), tail)


def _hyperedges(data: Data, kind: str) -> FactTable:
    member, fact = index_rows(data[f"{kind}_index"], f"{kind}_index")
    return hyperedge_table(member, fact, _types(data, f"{kind}_type", id_count(fact)))


def _types(data: Data, key: str, num_edges: int) -> Tensor:
    if key not in data:
        return torch.zeros(num_edges, dtype=torch.long)
    types = as_ids(data[key], key)
    if len(types) != num_edges:
        raise InputError(f"{key} has {len(types)} entries for {num_edges} edges.")
    return types


def _relation_names(data: Data, table: FactTable, names: Names | None) -> Iterable[str]:
    if "edge_type" not in data and "hyperedge_type" not in data:
        return [PLAIN_RELATION]
    return names.relations if names else [str(i) for i in range(id_count(table.relation))]


def _arity(table: FactTable, relations: Vocabulary, names: Names | None) -> Tensor:
    """A relation without facts keeps the arity that it had, or else is binary."""
    first_fact = first_occurrences(table.relation, len(relations))
    arity = torch.full_like(first_fact, 2)
    if names and len(names.arity) == len(arity):
        arity.copy_(names.arity)
    has_facts = first_fact < len(table)
    arity[has_facts] = table.arity[first_fact[has_facts]]
    if len(mixed := table.relation[table.arity != arity[table.relation]]):
        raise InputError(
            f"The hyperedges of the relation {quote(relations[int(mixed[0])])} differ in size. "
            "Give each size its own hyperedge_type."
        )
    return arity
