import pytest
import torch

from refactor_kg.datasets import generate_world
from refactor_kg.facts import FactTable
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.weights import load_network


@pytest.fixture(scope="session")
def index_of():
    """From (relation, entities) pairs."""

    def build(facts, num_entities, arity):
        rows = torch.full((len(facts), max(arity)), -1)
        for row, (_, entities) in zip(rows, facts, strict=True):
            row[: len(entities)] = torch.tensor(entities)
        relation = torch.tensor([relation for relation, _ in facts], dtype=torch.long)
        return GraphIndex(FactTable.from_rows(relation, rows), num_entities, torch.tensor(arity))

    return build


@pytest.fixture
def network():
    return load_network()


@pytest.fixture(scope="session")
def world():
    """A generated graph, its counts, and facts that it lacks."""
    graph, hidden = generate_world(60, 0).graph.split(0.1, 0)
    graph_index = GraphIndex(graph.table, graph.num_nodes, graph.arity)
    return graph, Counts.of(graph_index, load_network().config.counting), graph.encode(hidden)
