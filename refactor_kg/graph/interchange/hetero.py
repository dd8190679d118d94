"""Facts from PyG's `HeteroData`. Names come from the types, never from their order."""

from collections.abc import Collection, Mapping
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from refactor_kg.errors import InputError, warn
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import as_name, quote, quote_some
from refactor_kg.facts.numbering import NumberedFacts, without_duplicates
from refactor_kg.facts.validation import as_features, as_ids
from refactor_kg.facts.vocabulary import Vocabulary
from refactor_kg.graph.interchange.edge_masks import in_split
from refactor_kg.graph.interchange.pyg import Names, edge_table, id_count, index_rows, node_names
from refactor_kg.graph.interchange.to_hetero import NAMES
from refactor_kg.graph.labels import with_labels

EdgeType = tuple[str, str, str]


def facts_in_hetero_data(
    data: HeteroData, entities: Any, relations: Any, mask: str | None
) -> tuple[NumberedFacts, Tensor | None]:
    if not data.edge_types:
        raise InputError("The HeteroData has no edge types.")
    edges = {
        kind: index_rows(store.get("edge_index"), f"The edge_index of {kind}")
        for kind, store in data.edge_items()
    }
    own = _own_names(data)
    nodes = _nodes(data, edges, entities, own)
    start = dict(zip(nodes, accumulate(map(len, nodes.values()), initial=0), strict=False))
    renamed = {kind: kind[1] for kind in edges if own and kind[1] in own.relations}
    renamed |= _by_type(relations, "relations", edges)
    kinds = sorted(edges.keys() - _reversed_copies(edges, keep=renamed))
    relation_of = {kind: as_name(renamed.get(kind, _relation_name(kind))) for kind in kinds}
    names = Vocabulary(sorted(set(relation_of.values())), "relation")
    tables = []
    for kind in kinds:
        head, tail = (
            start[end] + as_ids(ids, f"The ids of {quote(end)} in {kind}", len(nodes[end]))
            for end, ids in zip(kind[::2], edges[kind], strict=True)
        )
        tables.append(edge_table(head, torch.full_like(head, names.index(relation_of[kind])), tail))
    stores = [(data[kind], len(edges[kind][0])) for kind in kinds]
    table = without_duplicates(in_split(FactTable.cat(tables), stores, mask))
    all_nodes = Vocabulary(chain.from_iterable(nodes.values()), "entity")
    if own and entities is None:
        facts = NumberedFacts(table, all_nodes, names, torch.full((len(names),), 2))
        return _as_exported(facts, data, nodes, own)
    typed = all_nodes.described(types={name: kind for kind in nodes for name in nodes[kind]})
    described = with_labels(typed, names, _labels(data, nodes), None)[0]
    facts = NumberedFacts(table, described, names, torch.full((len(names),), 2))
    return facts, _features(data, nodes)


def _own_names(data: HeteroData) -> Names | None:
    """What `to_hetero` left, if it still covers all nodes."""
    names = getattr(data, NAMES, None)
    is_whole = all("entity_id" in store for store in data.node_stores)
    return names if isinstance(names, Names) and is_whole else None


def _as_exported(
    facts: NumberedFacts, data: HeteroData, nodes: Mapping[str, Vocabulary], own: Names
) -> tuple[NumberedFacts, Tensor | None]:
    """With the order, labels, types and features that the graph had before `to_hetero`."""
    order = own.entities.ids(facts.entities).argsort()
    entities = Vocabulary(facts.entities.names(order), "entity").described_like(own.entities)
    relations = own.relations.extended(facts.relations)
    relation, member = relations.ids(facts.relations), order.argsort()
    table = FactTable(relation[facts.table.relation], facts.table.ptr, member[facts.table.member])
    blocks = [as_features(data[kind].get("x"), len(nodes[kind])) for kind in nodes]
    alike = [x for x in blocks if x is not None]
    is_one_table = len(alike) == len(blocks) and len({x.size(1) for x in alike}) == 1
    x = torch.cat(alike) if is_one_table else _features(data, nodes)
    restored = NumberedFacts(table, entities, relations, torch.full((len(relations),), 2))
    return restored, None if x is None else x[order]


def _labels(data: HeteroData, nodes: Mapping[str, Vocabulary]) -> dict[str, str]:
    """From a list of texts called `label` or `name`, with one for each node."""
    labels: dict[str, str] = {}
    for kind, store in data.node_items():
        texts = store.get("label", store.get("name"))
        if isinstance(texts, list) and len(texts) == len(nodes[kind]):
            pairs = zip(nodes[kind], texts, strict=True)
            labels |= {name: text for name, text in pairs if isinstance(text, str)}
    return labels


def _nodes(
    data: HeteroData,
    edges: Mapping[EdgeType, tuple[Tensor, Tensor]],
    entities: Any,
    own: Names | None,
) -> dict[str, Vocabulary]:
    """Each node type's names. Where PyG doesn't know how many there are, the edges tell."""
    counts = dict.fromkeys(data.node_types, 0)
    for kind, ends in edges.items():
        for end, ids in zip(kind[::2], ends, strict=True):
            counts[end] = max(counts.get(end, 0), id_count(ids))
    given, stores = _by_type(entities, "entities", counts), dict(data.node_items())
    if own:
        given = {kind: own.entities.names(stores[kind].entity_id) for kind in stores} | dict(given)
    return {
        kind: node_names(given.get(kind), stores.get(kind, {}), counts[kind], f"{kind}:")
        for kind in sorted(counts)
    }


def _by_type(given: Any, option: str, types: Collection[Any]) -> Mapping[Any, Any]:
    if given is not None and not (
        isinstance(given, Mapping) and all(key in types for key in given)
    ):
        raise InputError(
            f"For a HeteroData, {option} must be a mapping whose keys are among "
            f"{quote_some(types)}, not {quote(given)}."
        )
    return given or {}


def _relation_name(kind: EdgeType) -> str:
    """PyG calls every unnamed relation "to", so only the node types tell those apart."""
    return "_".join(kind) if kind[1] == "to" else kind[1]


def _reversed_copies(
    edges: Mapping[EdgeType, tuple[Tensor, Tensor]], keep: Collection[EdgeType]
) -> list[EdgeType]:
    """What `ToUndirected` adds. Such a twin would give away every withheld fact."""
    copies = []
    for (source, name, target), ends in edges.items():
        twin = (target, f"rev_{name}", source)
        if twin in edges and twin not in keep and all(map(torch.equal, ends, edges[twin][::-1])):
            copies.append(twin)
    if copies:
        warn(
            f"Left out {quote_some(copies)}, which only repeat other edges in reverse: facts are "
            "followed in both directions anyway. Name them in relations= to keep them."
        )
    return copies


def _features(data: HeteroData, nodes: Mapping[str, Vocabulary]) -> Tensor | None:
    """Each type's `x` in columns of its own, because they mean different things."""
    given = {
        kind: as_features(store.get("x"), len(nodes[kind])) for kind, store in data.node_items()
    }
    if all(x is None for x in given.values()):
        return None
    blocks = (
        torch.empty(len(nodes[kind]), 0) if (x := given.get(kind)) is None else x for kind in nodes
    )
    return torch.block_diag(*blocks)
