"""Search over a query's tree, as in QTO (Bai et al. 2023), with predictions on demand."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries, offsets
from refactor_kg.graph.type_ban import TypeBan
from refactor_kg.logic.query_tree import (
    Complement,
    Constant,
    Hop,
    Intersection,
    Lookup,
    Node,
    Union,
)
from refactor_kg.tasks.queries.truth import truth_values
from refactor_kg.training import Scorer


class Arrival(NamedTuple):
    """For each entity, the best way over a hop."""

    value: Tensor
    source: Tensor


class TreeSearch:
    """Every entity's truth value at each node: `values[node]` is `[entities]`, on the CPU.

    A hop follows the known facts of all entities, and the predicted facts of the `beam` best.
    With a beam of 0 nothing is predicted, and the values say exactly what the graph proves.
    """

    def __init__(
        self,
        scorer: Scorer,
        tree: Node,
        beam: int,
        ban: TypeBan | None = None,
        rejected: AnswerIndex | None = None,
    ) -> None:
        self.type_ban, self.rejected = ban, rejected
        self.scorer, self.beam, self.known = scorer, beam, scorer.graph_index.known
        self.values: dict[Node | None, Tensor] = {None: self._full(1)}
        self.sources: dict[Hop, Tensor] = {}  # What fills its other variable, for each entity.
        self.beams: dict[Hop, Tensor] = {}  # The sources whose facts were predicted.
        self.answers = self._visit(tree)

    def _visit(self, node: Node | None) -> Tensor:
        if node is not None:
            self.values[node] = self._evaluate(node)
        return self.values[node]

    def _evaluate(self, node: Node) -> Tensor:
        match node:
            case Constant(entity):
                return self._full(0).index_fill_(0, torch.tensor(entity), 1)
            case Lookup(query=query) if self.beam:
                return next(self._predicted(query))[0].double()
            case Lookup(query=query):
                return self._full(0).index_fill_(0, self.known.answers(query)[1], 1)
            case Intersection(parts):
                return reduce(torch.mul, map(self._visit, parts))
            case Union(parts):  # 1 − ∏(1 − p), in a form that loses no small values.
                return reduce(lambda p, q: p + (1 - p) * q, map(self._visit, parts))
            case Complement(part=part):
                return 1 - self._visit(part)
        value, self.sources[node] = self._hop(node, self._visit(node.source))
        return value

    def _hop(self, hop: Hop, value: Tensor) -> Arrival:
        sources = value.nonzero().squeeze(1)
        in_beam = self._beam(hop, sources, value[sources])
        follow = self._avoid_known if hop.negated else self._follow_known
        best, beam = follow(hop, sources[~in_beam], value), sources[in_beam]
        self.beams[hop] = beam
        for truth in self._predicted(hop.queries(beam)):
            block, beam = beam[: len(truth)], beam[len(truth) :]
            holds = 1 - truth if hop.negated else truth
            for source, row in zip(block.tolist(), holds, strict=True):
                reached = row.double().mul_(value[source])
                best.source.masked_fill_(reached > best.value, source)
                torch.maximum(best.value, reached, out=best.value)
        return best

    def _beam(self, hop: Hop, sources: Tensor, value: Tensor) -> Tensor:
        """A mask of the best sources. Among equals, those with more known answers lack more too."""
        if not 0 < self.beam < len(sources):
            return torch.full((len(sources),), self.beam > 0)
        close = (value >= value.topk(self.beam).values[-1]).nonzero().squeeze(1)
        count = self.known.count(hop.queries(sources[close]))
        chosen = close[np.lexsort((-count.numpy(), -value[close].numpy()))[: self.beam]]
        return torch.zeros(len(sources), dtype=torch.bool).index_fill_(0, chosen, True)

    def _follow_known(self, hop: Hop, sources: Tensor, value: Tensor) -> Arrival:
        place, entity = self.known.answers(hop.queries(sources))
        source = sources[place]
        best = self._full(0).scatter_reduce_(0, entity, value[source], "amax")
        wins = value[source] == best[entity]
        chosen = torch.zeros(len(best), dtype=torch.long)
        chosen.scatter_reduce_(0, entity[wins], source[wins], "amin", include_self=False)
        return Arrival(best, chosen)

    def _avoid_known(self, hop: Hop, sources: Tensor, value: Tensor) -> Arrival:
        """For each entity, the best source that no known fact joins to it."""
        worth, order = value[sources].sort(descending=True, stable=True)
        rank, entity = self.known.answers(hop.queries(sources[order]))
        entity, by_entity = entity.sort(stable=True)
        first = offsets(entity.bincount(minlength=len(value)))[entity]
        is_unbroken = rank[by_entity] == torch.arange(len(entity)) - first
        ruled_out = entity[is_unbroken].bincount(minlength=len(value))
        padded = (torch.nn.functional.pad(column, (0, 1)) for column in (worth, sources[order]))
        return Arrival(*(column[ruled_out] for column in padded))

    def _predicted(self, queries: Queries) -> Iterator[Tensor]:
        for block, scores in score_blocks(self.scorer, queries):
            truth = truth_values(scores, self.known.answers(block))
            if self.rejected:
                truth[self.rejected.answers(block)] = 0
            if self.type_ban:
                truth = self.type_ban.masked(block, truth, 0)
            yield self.scorer.graph_index.loop_ban.masked(block, truth, 0).cpu()

    def _full(self, value: float) -> Tensor:
        return torch.full((self.scorer.num_entities,), value, dtype=torch.float64)
