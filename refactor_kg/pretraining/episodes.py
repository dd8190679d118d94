"""Episodes for pretraining: pieces of real and generated graphs, thinned, with facts hidden."""

import os
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy.sparse import csr_array

from refactor_kg import datasets
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import distinct_facts
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.splitting import choose_withheld
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.io.files import as_path
from refactor_kg.models.pretrained.config import CountingConfig
from refactor_kg.models.pretrained.episode import Episode
from refactor_kg.ops.distributed import ALONE, Shard
from refactor_kg.pretraining import graphs
from refactor_kg.pretraining.graphs import Graph
from refactor_kg.pretraining.relations import log_uniform

# Each family's share of the episodes. The first two are pieces of the real graphs.
FAMILIES = {
    "real": 0.42,
    "enriched": 0.16,
    "encyclopedic": 0.08,
    "lexical": 0.06,
    "biomedical": 0.09,
    "algebraic": 0.03,
    "ontological": 0.03,
    "wide": 0.13,
}
_SIZES = 1200, 9000  # The facts that a piece should have.
_HIDDEN_SHARES = 0.06, 0.45
_FEWEST_FACTS = 300
_MOST_WALKS = 400


def public_graphs(folder: str | os.PathLike[str]) -> list[KnowledgeGraph]:
    """The training facts of four public graphs. Files that the folder lacks are downloaded."""
    root, names = as_path(folder), ("CoDEx-S", "WN18RR", "FB15k-237")
    others = (datasets.Transductive(root / "transductive", name).train for name in names)
    return [datasets.ILPC(root / "ilpc-small").train, *others]


def as_relations(graph: KnowledgeGraph) -> Graph:
    relation, rows = graph.table.relation.numpy(), graph.table.rows().numpy()
    return [rows[relation == kind] for kind in np.unique(relation)]


def draw_episode(
    rng: Generator, real: Sequence[Graph], config: CountingConfig, shard: Shard = ALONE
) -> Episode:
    family = str(rng.choice(list(FAMILIES), p=list(FAMILIES.values())))
    whole = draw_graph(rng, family, real)
    share, seed = log_uniform(rng, *_HIDDEN_SHARES), int(rng.integers(2**62))
    return Episode.of(
        whole, choose_withheld(whole.facts, whole.num_entities, share, seed), config, shard
    )


def draw_graph(rng: Generator, family: str, real: Sequence[Graph]) -> GraphIndex:
    while sum(map(len, graph := _graph(rng, family, real))) < _FEWEST_FACTS:
        pass
    tables = [
        FactTable.from_rows(torch.full((len(facts),), relation), torch.from_numpy(facts.copy()))
        for relation, facts in enumerate(graph)
    ]
    table = FactTable.cat(tables)
    table = table[distinct_facts(table)]
    entities, member = table.member.unique(return_inverse=True)
    arity = torch.tensor([facts.shape[1] for facts in graph])
    return GraphIndex(FactTable(table.relation, table.ptr, member), len(entities), arity)


def _graph(rng: Generator, family: str, real: Sequence[Graph]) -> Graph:
    match family:
        case "real":
            graph: Graph = real[int(rng.integers(len(real)))]
            return _varied(rng, _piece(rng, _thinned(rng, graph)))
        case "enriched":
            graph = _graph(rng, "real", real)
            return _piece(rng, graphs.enriched(rng, graph)) if graph else graph
        case "wide":
            graph = _graph(rng, str(rng.choice(["real", "encyclopedic"])), real)
            graph = _piece(rng, graph, 3000) if graph else graph
            return graphs.widened(rng, graph) if graph else graph
        case "encyclopedic":
            return _varied(rng, _piece(rng, _thinned(rng, graphs.encyclopedic(rng))))
        case "lexical":
            return _piece(rng, graphs.lexical(rng))
        case "biomedical":
            return _piece(rng, graphs.biomedical(rng), 14_000)
        case "algebraic":
            return graphs.algebraic(rng)
        case "ontological":
            return graphs.ontological(rng)
    raise ValueError(f"family must be one of {list(FAMILIES)}, got {family!r}")


def _thinned(rng: Generator, graph: Graph) -> Graph:
    """Often with fewer relations, and often with fewer facts of each."""
    if len(graph) > 20 and rng.random() < 0.6:
        kept = rng.permutation(len(graph))[: int(len(graph) * rng.uniform(0.15, 0.7))]
        graph = [graph[relation] for relation in kept]
    share = rng.uniform(0.4, 1.3)
    return [links[rng.random(len(links)) < share] for links in graph]


def _varied(rng: Generator, graph: Graph) -> Graph:
    """Often sparser, and often with relations split into many, most of them rare."""
    if rng.random() < 0.3:
        graph = [links[rng.random(len(links)) < rng.uniform(0.2, 0.7)] for links in graph]
    if rng.random() < 0.35:
        graph = [part for links in graph for part in _split(rng, links)]
    return [links for links in graph if len(links)]


def _split(rng: Generator, links: Ids) -> Graph:
    """By the entity at one end, as if the relation had a name for each subtype."""
    entities, index = np.unique(links[:, rng.integers(2)], return_inverse=True)
    part = rng.geometric(rng.uniform(0.2, 0.9), len(entities))[index]
    return [links[part == kind] for kind in np.unique(part)]


def _piece(rng: Generator, graph: Graph, size: float | None = None) -> Graph:
    """The triples among the neighbourhoods of random entities, until there are about `size`."""
    links, size = np.concatenate(graph), size or log_uniform(rng, *_SIZES)
    if len(links) > size:
        ends, count = np.concatenate([links, links[:, ::-1]]).T, int(links.max()) + 1
        neighbours = csr_array((np.ones(ends.shape[1]), tuple(ends)), (count, count))
        is_inside, per_hop = np.zeros(count, bool), rng.choice([10, 25, 50])
        for _ in range(_MOST_WALKS):
            reached = links[rng.integers(len(links)), :1]
            for _ in range(rng.integers(2, 5)):
                is_inside[reached] = True
                reached = rng.permutation(np.unique(neighbours[reached].indices))[:per_hop]
            is_inside[reached] = True
            if np.count_nonzero(is_inside[links[:, 0]] & is_inside[links[:, 1]]) > size:
                break
        graph = [facts[is_inside[facts].all(1)] for facts in graph]
    return [facts for facts in graph if len(facts)]
