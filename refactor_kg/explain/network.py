"""An explanation as a networkx graph."""

from typing import Any

import networkx as nx

from refactor_kg.explain.breakdown import Breakdown
from refactor_kg.graph.interchange.networkx import add_fact


def evidence_graph(explanation: Breakdown) -> nx.MultiDiGraph:
    graph = nx.MultiDiGraph()
    for fact in dict.fromkeys([explanation.fact, *explanation.influence]):
        is_explained = fact == explanation.fact
        probability = explanation.probabilities.get(fact, 1.0)
        data: dict[str, Any] = {
            "explained": is_explained,
            "probability": explanation.probability if is_explained else probability,
            "influence": explanation.influence.get(fact, 0.0),
        }
        for entity in fact.entities:
            graph.add_node(entity, confidence=explanation.entity_confidence.get(str(entity), 0.0))
        if label := explanation.labels.relations.get(fact.relation):
            data["relation_label"] = label
        add_fact(graph, fact, **data)
    labels = explanation.labels.entities
    nx.set_node_attributes(graph, {node: labels[node] for node in graph if node in labels}, "label")
    return graph
