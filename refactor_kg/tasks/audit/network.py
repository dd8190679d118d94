"""How facts stand among the answers of the default model's network, which hasn't seen them."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import segment

from refactor_kg.evaluation.ranking import Ranker, slot_blocks
from refactor_kg.evaluation.split import Split
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.mirrors import Units
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models import Pretrained, Rules
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.ops.distributed import ALONE
from refactor_kg.tasks.audit.blocks import shared
from refactor_kg.tasks.audit.corruptions import dealt
from refactor_kg.tasks.audit.embeddings import density
from refactor_kg.training import Clock, Run

RIVALS, MOST_ASKED = 16, 5000
_MOST_SLOTS = 200_000  # For it to be asked about every fact.
_HIDDEN_SHARE = 1 / 8
_NETWORK = Pretrained(max_pairs=256, max_facts=1024, rules=Rules(max_examples=3000), steps=0)
_FAR = 20.0  # A lead beyond this says nothing more, and one over no rival would be infinite.
_LEAD_WEIGHT = 2
_CLEAR_SHARE = 0.05  # With less, a correction is one guess among many.
_FAR_BEHIND = -4.5  # A triple with less lead in a slot may be the wrong way round.


class Rivalry(NamedTuple):
    """For each slot. Its *rivals* are the entities for it that make no fact of the graph."""

    lead: Tensor  # Of its entity over the best rival.
    ahead: Tensor  # How many rivals score higher, up to `RIVALS`.
    rival: Tensor  # The best one,
    log_share: Tensor  # and its share of all the rivals' chances.
    is_asked: Tensor
    is_swapped: Tensor  # Whether its triple fits far better the other way round.

    @classmethod
    def of(cls, rows: Tensor) -> Rivalry:
        lead, ahead, rival, log_share, is_asked, is_swapped = rows.unbind(1)
        return cls(lead, ahead.long(), rival.long(), log_share, is_asked.bool(), is_swapped.bool())

    @classmethod
    def unasked(cls, slots: int) -> Rivalry:
        return cls.of(torch.zeros(slots, len(cls._fields)))

    @property
    def has_clear_rival(self) -> Tensor:
        return (self.ahead > 0) & (self.log_share > math.log(_CLEAR_SHARE))

    def merit(self, blame: Tensor) -> Tensor:
        """The log-odds that the slot is wrong, and that its best rival belongs there."""
        return blame + self.log_share

    def corrections(
        self, graph: KnowledgeGraph, blame: Tensor, is_wanted: Tensor
    ) -> list[Fact | None]:
        """For each fact: its reverse if that fits far better, or the clear rival of most merit."""
        table = graph.table
        fact, slot = table.slot_facts()[0], self.merit(blame).argsort(descending=True)
        slot = slot[(is_wanted[fact] & self.has_clear_rival)[slot]]
        index, first = np.unique(fact[slot].numpy(), return_index=True)
        better = table.queries(slot[first]).answered_by(self.rival[slot[first]])
        found = dict(zip(index.tolist(), graph.with_table(better).facts(), strict=True))
        turned = fact[is_wanted[fact] & self.is_swapped].unique()
        reverses = graph.with_table(_reversed(table[turned])).facts()
        found.update(zip(turned.tolist(), reverses, strict=True))
        return list(map(found.get, range(graph.num_facts)))


def asks_about_all(graph_index: GraphIndex) -> bool:
    """On a sparse graph true facts trail their rivals too, so only the suspects are worth it."""
    return len(graph_index.facts.member) <= _MOST_SLOTS and density(graph_index.facts) > 0


def rivalries(
    graph: KnowledgeGraph, asked: Tensor, run: Run, device: torch.device, swaps: bool = False
) -> Rivalry:
    """Hides these facts, a fold at a time, and counts the others. It ends when the time does.

    Only corrections need `swaps`, which asks about some triples the other way round too.
    """
    facts, recipe = graph.table, Recipe.resolve(_NETWORK, graph, run.seed)
    whole, units = GraphIndex(facts, graph.num_nodes, graph.arity), Units.of(facts)
    num_folds = min(math.ceil(len(asked) / len(facts) / _HIDDEN_SHARE), len(asked))
    fold = dealt(facts, max(1, num_folds), run.generator())[asked]
    rows = torch.zeros(len(facts.member), len(Rivalry._fields), dtype=torch.double)

    def ask(chosen: Tensor) -> None:
        if len(chosen) and not run.clock.is_over:
            scorer = recipe.build(graph, device)
            scorer.fit(Split.of_all(facts[~units.mask(chosen)]), Run(shard=ALONE))
            slots = torch.isin(whole.slot_fact, chosen).nonzero()[:, 0]
            rows[slots] = rivalry_rows(scorer.eval(), facts.queries(slots), whole, run.clock)
            if swaps:
                own, lead = facts[chosen.sort().values], Rivalry.of(rows[slots]).lead
                is_swapped = _are_swapped(scorer, own, lead, whole, run.clock)
                rows[slots, -1] = is_swapped.repeat_interleave(own.arity).double()

    folds = [asked[fold == number] for number in range(num_folds)]
    return Rivalry.of(shared("Asking the network", folds, ask, rows, run.shard))


def rivalry_rows(scorer: Ranker, slots: Queries, whole: GraphIndex, clock: Clock) -> Tensor:
    """`[slots, fields of Rivalry]`."""
    answer = slots.answer
    rows = torch.zeros(len(slots), len(Rivalry._fields), dtype=torch.double)
    for block, on_device, slot, query, _ in slot_blocks(scorer, slots):
        scores, queries = on_device.cpu(), block.to("cpu")
        score = scores[query, answer[slot]]
        scores[whole.known.answers(queries)] = -math.inf
        scores = whole.loop_ban.masked(queries, scores, -math.inf)
        best, rival = (top[query] for top in scores.topk(min(RIVALS, scorer.num_entities)))
        lead, ahead = (score - best[:, 0]).clamp(max=_FAR), (best > score[:, None]).sum(1)
        log_share = (best[:, 0] - scores.logsumexp(1)[query]).nan_to_num()
        columns = lead, ahead, rival[:, 0], log_share, torch.ones_like(lead), torch.zeros_like(lead)
        rows[slot] = torch.stack([column.double() for column in columns], 1)
        if clock.is_over:
            break
    return rows


def _are_swapped(
    scorer: Ranker, facts: FactTable, lead: Tensor, whole: GraphIndex, clock: Clock
) -> Tensor:
    """Whether each is a triple that is far behind, while its reverse, which the graph lacks, isn't,
    and is less than half as far."""
    worst, found = segment(lead, facts.ptr, "min"), torch.zeros(len(facts), dtype=torch.bool)
    asked = ((worst < _FAR_BEHIND) & (facts.arity == 2)).nonzero()[:, 0]
    asked = asked[~whole.known.contains(_reversed(facts[asked]))]
    turned = Rivalry.of(rivalry_rows(scorer, _reversed(facts[asked]).queries(), whole, clock))
    least = (worst[asked] / 2).clamp(min=_FAR_BEHIND).repeat_interleave(2)
    is_better = turned.is_asked & (turned.lead > least)
    found[asked] = is_better.view(-1, 2).all(1)
    return found


def _reversed(triples: FactTable) -> FactTable:
    return FactTable(triples.relation, triples.ptr, triples.member.view(-1, 2).flip(1).flatten())


def reordered(odds: Tensor, rivalry: Rivalry, graph_index: GraphIndex) -> Tensor:
    """The same log-odds, dealt out again so that a fact far behind its rivals gets higher ones.

    That finds plausible errors, which resemble no corruption.
    """
    if not rivalry.is_asked.all():
        return odds
    lead = segment(rivalry.lead, graph_index.facts.ptr, "mean")
    key = odds - _LEAD_WEIGHT * density(graph_index.facts) * lead
    return odds.sort().values[key.argsort(stable=True).argsort()]
