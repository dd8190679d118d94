"""Facts to and from networkx."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import networkx as nx
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.fact import Fact
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import as_name, quote, quote_some
from refactor_kg.facts.numbering import PLAIN_RELATION, NumberedFacts, number_facts
from refactor_kg.facts.rows import Rows
from refactor_kg.facts.vocabulary import Vocabulary
from refactor_kg.graph.labels import with_labels, with_types
from refactor_kg.graph.named_facts import named_facts


def to_network(facts: NumberedFacts, x: Tensor | None) -> nx.MultiDiGraph:
    graph, entities, labels = nx.MultiDiGraph(), facts.entities, facts.relations.labels
    graph.add_nodes_from(entities)
    nx.set_node_attributes(graph, entities.labels, "label")
    nx.set_node_attributes(graph, entities.types, "type")
    if x is not None:
        nx.set_node_attributes(graph, dict(zip(entities, x.tolist(), strict=True)), "x")
    for fact in named_facts(facts):
        label = labels.get(fact.relation)
        add_fact(graph, fact, **({"relation_label": label} if label else {}))
    return graph


def add_fact(graph: nx.MultiDiGraph, fact: Fact, **attributes: Any) -> None:
    """A binary fact is an edge. Any other is a node, with an edge to each entity."""
    if len(fact.entities) == 2:
        graph.add_edge(*fact.entities, key=fact.relation, relation=fact.relation, **attributes)
        return
    graph.add_node(fact, relation=fact.relation, **attributes)
    for position, entity in enumerate(fact.entities):
        graph.add_edge(fact, entity, position=position)


def facts_in_network(graph: nx.Graph, relation: Hashable) -> tuple[NumberedFacts, dict[str, Any]]:
    """The facts, with entities in the nodes' order, and the features by name."""
    if not isinstance(graph, nx.Graph):
        raise InputError(f"Expected a networkx graph, not {quote(graph)}.")
    name_of = {node: _name(node) for node in graph if not _is_fact(graph, node)}
    entities = Vocabulary(name_of.values(), "entity")
    rows = [*_edge_rows(graph, name_of, relation), *_fact_rows(graph, name_of)]
    facts = number_facts([Rows.collect(enumerate(rows, 1), "fact")])
    member = entities.ids(facts.entities)[facts.table.member]
    table = FactTable(facts.table.relation, facts.table.ptr, member)
    features = {
        name_of[node]: x for node, x in graph.nodes("x") if node in name_of and _is_vector(x)
    }
    labels, types = (
        {name: text for node, name in name_of.items() if isinstance(text := found[node], str)}
        for found in (graph.nodes("label"), graph.nodes("type"))
    )
    entities, relations = with_labels(entities, facts.relations, labels, _relation_labels(graph))
    return NumberedFacts(table, with_types(entities, types), relations, facts.arity), features


def _relation_labels(graph: nx.Graph) -> dict[str, str]:
    records = (data for *_, data in chain(graph.edges(data=True), graph.nodes(data=True)))
    labelled = (data for data in records if "relation_label" in data and "relation" in data)
    return {_name(data["relation"]): data["relation_label"] for data in labelled}


def _name(value: object) -> str:
    return as_name(str(value))


def _is_vector(x: object) -> bool:
    """A lone number called x is usually a coordinate in a drawing."""
    return isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0


def _is_fact(graph: nx.Graph, node: Hashable) -> bool:
    if isinstance(node, Fact) or "relation" not in graph.nodes[node]:
        return isinstance(node, Fact)
    links = [link for _, _, link in graph.edges(node, data=True)]
    return bool(links) and all("position" in link and "relation" not in link for link in links)


def _edge_rows(
    graph: nx.Graph, name_of: Mapping[Hashable, str], attribute: Hashable
) -> Iterator[tuple[str, str, str]]:
    edges = [edge for edge in _edges(graph) if edge[0] in name_of and edge[1] in name_of]
    is_plain = attribute is None or (attribute == "relation" and not any(map(_has_label, edges)))
    for head, tail, key, data in edges:
        label = data.get(attribute, key if attribute == "relation" and type(key) is str else None)
        if not is_plain and (label is None or label != label):  # pandas leaves NaN.
            raise InputError(
                f"The edge from {quote(head)} to {quote(tail)} has no {quote(attribute)}; its "
                f"attributes are {quote_some(data) or 'none'}. Pass relation= with the one that "
                "names the relation, or relation=None if all edges are alike."
            )
        relation = PLAIN_RELATION if is_plain else _name(label)
        yield relation, name_of[head], name_of[tail]
        if not graph.is_directed():
            yield relation, name_of[tail], name_of[head]


def _edges(graph: nx.Graph) -> Iterable[tuple[Any, Any, Any, dict[Any, Any]]]:
    if graph.is_multigraph():
        return graph.edges(keys=True, data=True)
    return ((head, tail, None, data) for head, tail, data in graph.edges(data=True))


def _has_label(edge: tuple[Any, Any, Any, dict[Any, Any]]) -> bool:
    """Whether anything on this edge may be its relation."""
    _, _, key, data = edge
    is_typed = any(word in data for word in ("relation", "type", "edge_type", "label"))
    return is_typed or any(isinstance(value, str) for value in (key, *data.values()))


def _fact_rows(graph: nx.Graph, name_of: Mapping[Hashable, str]) -> Iterator[list[str]]:
    for node in (node for node in graph if node not in name_of):
        links = list(graph.edges(node, data="position"))
        entity_at = {position: name_of.get(entity) for _, entity, position in links}
        arity = len(node.entities) if isinstance(node, Fact) else len(links)
        names = [name for position in range(arity) if (name := entity_at.get(position))]
        if not len(names) == len(links) == arity or "relation" not in graph.nodes[node]:
            raise InputError(
                f"The node {quote(node)} is a fact, so it needs a relation, and one edge to an "
                f"entity for each position from 0 to {arity - 1}."
            )
        yield [_name(graph.nodes[node]["relation"]), *names]
