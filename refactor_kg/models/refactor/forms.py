"""The two forms in which facts reach a ReFactor layer: directed edges, or hyperedges.

Both number the relation vectors by role, so a model moves from one to the other in a transfer.
"""

from typing import Protocol

from torch import Tensor

from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.interchange.pyg_data import hyperedge_index
from refactor_kg.models.base.edges import directed_edges, source_and_type
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.nn import ReFactorConv, ReFactorHypergraphConv

type Edges = tuple[Tensor, Tensor]  # A layer's index and types.


class FactForm(Protocol):
    @property
    def conv(self) -> ReFactorConv: ...

    def edges(self, facts: FactTable) -> Edges: ...

    def gated(self, gate: Tensor) -> dict[str, Tensor]:
        """The layer's argument that scales each fact."""

    def roles(self, queries: Queries) -> Tensor: ...

    def query_vectors(self, x: Tensor, queries: Queries) -> Tensor:
        """Their dot products with the states are the scores."""


def form_for(method: ReFactor, graph: KnowledgeGraph) -> FactForm:
    return (DirectedEdges if (graph.arity == 2).all() else Hyperedges)(method, graph)


class DirectedEdges:
    """Triples, as an edge each way. Edges with the same source and type share a softmax."""

    def __init__(self, method: ReFactor, graph: KnowledgeGraph) -> None:
        options = method.step_size, method.n3, method.optimizer, method.factorization
        self.conv = ReFactorConv(
            method.channels, 2 * len(graph.relations), *options, _samples(method)
        )

    def edges(self, facts: FactTable) -> Edges:
        return directed_edges(facts)

    def gated(self, gate: Tensor) -> dict[str, Tensor]:
        return {"edge_weight": gate.repeat_interleave(2)}

    def roles(self, queries: Queries) -> Tensor:
        return source_and_type(queries)[1]

    def query_vectors(self, x: Tensor, queries: Queries) -> Tensor:
        source, edge_type = source_and_type(queries)
        return self.conv.query(x.index_select(0, source), edge_type)


class Hyperedges:
    """Facts of any arity, with m-DistMult's score."""

    def __init__(self, method: ReFactor, graph: KnowledgeGraph) -> None:
        arity = graph.arity.tolist()
        options = method.step_size, method.n3, method.optimizer, _samples(method)
        self.conv = ReFactorHypergraphConv(method.channels, len(arity), *options, arity, False)

    def edges(self, facts: FactTable) -> Edges:
        return hyperedge_index(facts), facts.relation

    def gated(self, gate: Tensor) -> dict[str, Tensor]:
        return {"hyperedge_weight": gate}

    def roles(self, queries: Queries) -> Tensor:
        assert self.conv.first_role is not None
        return self.conv.first_role[queries.relation] + queries.position

    def query_vectors(self, x: Tensor, queries: Queries) -> Tensor:
        given = queries.given
        factors = x.index_select(0, given.clamp(min=0).flatten()).view(*given.shape, x.size(1))
        vectors = self.conv.relation(self.roles(queries))
        for factor in factors.where(given[:, :, None] >= 0, 1).unbind(1):
            vectors = vectors * factor
        return vectors


def _samples(method: ReFactor) -> int | None:
    return method.num_samples if method.global_term == "sampled" else None
