"""ReFactor steps for a few entities: gradient descent on their vectors, with all others fixed."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad, softplus

from refactor_kg.facts.fact_table import NO_ENTITY, FactTable, Queries
from refactor_kg.facts.queries import distinct_queries

type EmbeddingLookup = Callable[[Tensor], Tensor]  # From entities to their vectors.
type QueryVectors = Callable[[Queries, EmbeddingLookup], Tensor]

# Other entities remember a removed fact too, so it is pushed down by this many logits more. On
# CoDEx-S it then ranks as facts do that were never seen; with none, their MRR stays .15 above.
_MARGIN = 1.5
_STEPS, _RATE = 10, 0.2  # The rate is a share of a typical coordinate,
_FROM_ZERO = 4  # and a new vector has this much further to go.
# Past these numbers, a weighted sample stands for all.
_FACTS_PER_ENTITY, _OTHER_FACTS, _CANDIDATES = 128, 8000, 2048
_ENTITIES_AT_ONCE = 512


def rebuild(
    table: Tensor,
    entities: Tensor,
    facts: FactTable,
    removed: FactTable,
    query_vectors: QueryVectors,
    n3: float,
    generator: Generator,
) -> None:
    """Fit these rows of `table` to the facts and away from the removed ones, in place."""
    rate = _RATE * float(table.square().mean().sqrt())
    for some in entities.split(_ENTITIES_AT_ONCE) if len(entities) and len(facts) else ():
        loss = _Loss(table, some.to(table.device), facts, removed, query_vectors, n3, generator)
        start = table[some]
        pace = torch.where(start.any(1, keepdim=True), 1, _FROM_ZERO)
        move = torch.zeros_like(start, requires_grad=True)
        optimizer = torch.optim.Adam([move], betas=(0.5, 0.9))
        for step in range(_STEPS):
            optimizer.param_groups[0]["lr"] = rate * (1 - step / _STEPS)
            with torch.enable_grad():
                (move.grad,) = torch.autograd.grad(loss(start + pace * move), move)
            optimizer.step()
        table[some] = start + pace * move.detach()


def least_connected(facts: FactTable, degree: Tensor) -> Tensor:
    """Each fact's entities with the fewest facts, whose vectors hold the most of it."""
    owner, own = facts.slot_facts()[0], degree[facts.member]
    least = own.new_zeros(len(facts)).scatter_reduce(0, owner, own, "amin", include_self=False)
    return facts.member[own == least[owner]].unique()


class _Loss:
    """The training loss as a function of some rows. What they can't change is computed once."""

    def __init__(
        self,
        table: Tensor,
        entities: Tensor,
        facts: FactTable,
        removed: FactTable,
        query_vectors: QueryVectors,
        n3: float,
        generator: Generator,
    ) -> None:
        self.table, self.query_vectors, device = table, query_vectors, table.device
        self.place = torch.full((len(table),), -1, device=device)
        self.place[entities] = torch.arange(len(entities), device=device)
        degree = facts.member.bincount(minlength=len(table))
        self.penalty = 2 * n3 * degree.to(table)[entities]
        facts, weight = _sample(facts, self.place.cpu() >= 0, degree, generator)
        removed = removed[removed.slot_facts()[0][self.place.cpu()[removed.member] >= 0].unique()]
        facts, weight = FactTable.cat([facts, removed]), pad(weight, (0, len(removed)))
        first, number = distinct_queries(slots := facts.queries())
        queries = slots[first].to(device)
        number, answer = number.to(device), facts.member.to(device)
        weight = weight.repeat_interleave(facts.arity).to(table)
        is_free = self.place[answer] >= 0
        moves = ((self.place[queries.given] >= 0) & (queries.given != NO_ENTITY)).any(1)
        count = weight.new_zeros(len(queries)).index_add_(0, number, weight)
        self.count, self.moving = torch.cat([count[moves], count[~moves]]), queries[moves]
        row = (~moves).argsort(stable=True).argsort()[number]  # The moving queries come first.
        self.removed = row[weight == 0], answer[weight == 0]
        self.free_answers = row[is_free], self.place[answer[is_free]], weight[is_free]
        own = moves[number] & ~is_free
        self.fixed_answers = table.new_zeros(len(self.moving), table.size(1))
        self.fixed_answers.index_add_(0, row[own], weight[own, None] * table[answer[own]])
        self.keys, self.log_count = self._candidates(answer[own], generator)
        self.fixed = query_vectors(queries, lambda ids: table[ids]).detach()[~moves]
        self.fixed_total = torch.cat([self._total(rows) for rows in self.fixed.split(1024)])

    def __call__(self, x: Tensor) -> Tensor:
        def rows(ids: Tensor) -> Tensor:
            place = self.place[ids]
            return x.index_select(0, place.clamp(min=0)).where(place[:, None] >= 0, self.table[ids])

        moving = self.query_vectors(self.moving, rows)
        scores = torch.cat([moving @ x.t(), self.fixed @ x.t()])
        others = torch.cat([self._total(moving), self.fixed_total])
        query, entity, weight = self.free_answers
        right = (moving * self.fixed_answers).sum() + weight @ scores[query, entity]
        total = torch.column_stack([scores, others]).logsumexp(1)
        query, entity = self.removed
        stale = (torch.cat([moving, self.fixed])[query] * rows(entity)).sum(1) - total[query]
        forgetting = softplus(stale + self.count[query].clamp(min=1).log() + _MARGIN).sum()
        return self.count @ total - right + forgetting + self.penalty @ x.abs().pow(3).sum(1)

    def _total(self, vectors: Tensor) -> Tensor:
        """The log of the softmax's sum over the entities that stay as they are."""
        return torch.addmm(self.log_count, vectors, self.keys.t()).logsumexp(1)

    def _candidates(self, answers: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        """The answers and a sample of the rest, with the log of how many each stands for."""
        chance = torch.full((len(self.table),), min(1.0, _CANDIDATES / len(self.table)))
        chance[answers.cpu()] = 1
        is_drawn = (torch.rand(len(chance), generator=generator) < chance) & (self.place.cpu() < 0)
        return self.table[is_drawn], -chance[is_drawn].log().to(self.table)


def _sample(
    facts: FactTable, is_free: Tensor, degree: Tensor, generator: Generator
) -> tuple[FactTable, Tensor]:
    """With how many each stands for. Other entities' facts show which queries aren't theirs."""
    wanted = is_free[facts.member] * _FACTS_PER_ENTITY / degree[facts.member]
    chance = torch.full((len(facts),), _OTHER_FACTS / len(facts))
    chance = chance.scatter_reduce(0, facts.slot_facts()[0], wanted, "amax").clamp(max=1)
    is_drawn = torch.rand(len(facts), generator=generator) < chance
    return facts[is_drawn], 1 / chance[is_drawn]
