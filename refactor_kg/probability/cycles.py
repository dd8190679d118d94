"""Relations without a cycle, such as a hierarchy or a succession, and what would close one."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from torch import Tensor

from refactor_kg.facts.answers import nearest_places
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.graph.graph_index import GraphIndex


class Cycles:
    """A *node* is an entity within one relation. Loops don't count.

    Attributes:
        chained: For each relation without a cycle, how many of its triples continue another.
    """

    def __init__(self, graph_index: GraphIndex) -> None:
        self.num_entities, num_relations = graph_index.num_entities, len(graph_index.arity)
        _, relation, ends = self._triples(graph_index.facts)
        self.nodes, index = np.unique(ends, return_inverse=True)
        (head, tail), size = index.reshape(2, -1), len(self.nodes)
        self.arcs = csr_array((np.ones(len(head)), (head, tail)), (size, size))
        self.is_tail = np.bincount(tail, minlength=size) > 0
        chained = np.bincount(relation[self.is_tail[head]], minlength=num_relations)
        if size:
            component = connected_components(self.arcs, connection="strong")[1]
            chained[relation[component[head] == component[tail]]] = 0
        self.chained = torch.from_numpy(chained)

    def closed_by(self, facts: FactTable, relations: Tensor) -> Tensor:
        """Whether each fact's relation is in this mask, and leads from its tail to its head."""
        closes = np.zeros(len(facts), bool)
        fact, relation, ends = self._triples(facts)
        if not len(self.nodes):
            return torch.from_numpy(closes)
        places = nearest_places(self.nodes, ends.ravel()).reshape(2, -1)
        may_close = (self.nodes[places] == ends).all(0) & relations.numpy()[relation]
        may_close &= self.is_tail[places[0]]
        for own in np.unique(relation[may_close]).tolist():
            chosen = may_close & (relation == own)
            first, end = self.nodes.searchsorted(np.array([own, own + 1]) * self.num_entities)
            head, tail = places[:, chosen] - first
            closes[fact[chosen]] = _reaches(self.arcs[first:end, first:end], tail, head)
        return torch.from_numpy(closes)

    def _triples(self, facts: FactTable) -> tuple[Ids, Ids, Ids]:
        """Their indices, their relations, and `[2, triples]` codes of their nodes."""
        fact = np.flatnonzero(facts.arity.numpy() == 2)
        ends = facts.member.numpy()[facts.ptr.numpy()[fact] + np.arange(2)[:, None]]
        fact, ends = fact[ends[0] != ends[1]], ends[:, ends[0] != ends[1]]
        relation = facts.relation.numpy()[fact]
        return fact, relation, relation * self.num_entities + ends


def _reaches(arcs: csr_array, source: Ids, target: Ids) -> np.ndarray:
    """One search for each distinct entity, from the end that has fewer."""
    if len(np.unique(source)) > len(np.unique(target)):
        arcs, source, target = arcs.T.tocsr(), target, source
    found = np.zeros(len(source), bool)
    for start in np.unique(source):
        reached = breadth_first_order(arcs, start, return_predecessors=False)
        found[source == start] = np.isin(target[source == start], reached)
    return found
