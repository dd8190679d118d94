"""HyperMLN's rounds: the embeddings and the ground rules each learn from the other."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar

import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.evaluation.split import Split
from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.method import Method
from refactor_kg.models.hypermln.ground_rules import GroundRules
from refactor_kg.probability.gaps import Gaps
from refactor_kg.training import History, Plan, ResumableBatches, Run, Trainable, Training

_ROUND_SHARE, _PEAK = 0.1, 0.3  # Of the embeddings' own steps and learning rate.


@dataclass(frozen=True)
class VariationalEM(Method):
    """The options of `HyperMLN` that its ground rules need."""

    name: ClassVar[str] = "ground_rules"
    task: ClassVar[str | None] = None

    rounds: int
    learn_weights: bool
    min_confidence: float
    missing: float


class VariationalRules(GroundRules):
    """Ground rules whose weights are fitted in turn with embeddings that are already trained."""

    def __init__(self, method: VariationalEM, graph: KnowledgeGraph) -> None:
        super().__init__(graph, method.min_confidence)
        self.method = method

    def train_with(self, embeddings: Trainable) -> None:
        self._partner = (embeddings,)  # In a tuple, or they would count as this part's weights.

    def fit(self, split: Split, run: Run) -> Training:
        self.observe(split.train)
        rounds, history = Rounds(self.method, *self._partner, self), History()
        if self.method.rounds and len(self.hidden) and not run.is_interrupted():
            going_on = replace(run, adapting=True)
            history = rounds.fit(replace(split, final=split.train), going_on).history
        rounds.consult_rules()

        def put_back() -> None:
            if len(split.final) > len(split.train):
                self.observe(split.final)
                rounds.consult_rules()

        return Training(history, put_back)


class Rounds(Trainable):
    """Goes on training the embeddings, on the facts and on hidden facts that the rules believe."""

    title, memorises = "embeddings with hidden facts", True

    def __init__(self, method: VariationalEM, embeddings: Trainable, network: GroundRules) -> None:
        super().__init__(embeddings.graph)
        self.method, self.embeddings = method, embeddings
        self._others = (network,)  # In a tuple, so that no checkpoint copies it.

    def forward(self, queries: Queries) -> Tensor:
        return self.embeddings(queries)

    def observe(self, facts: FactTable) -> None:
        self.embeddings.observe(facts)

    def plan(self, facts: FactTable) -> Plan:
        steps = self.method.rounds * self._round_steps(facts)
        return Plan(steps, self.method.rounds, peak=_PEAK, warm_up=0.05, cool_down=0.7)

    def optimizer(self) -> torch.optim.Optimizer:
        return self.embeddings.optimizer()

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        for _ in batches.whole_passes():
            yield from islice(self._e_step(facts, batches), self._round_steps(facts))

    @torch.no_grad()
    def consult_rules(self) -> Tensor:
        """Tell the rules what the embeddings believe. Returns the hidden facts' posterior."""
        (network,) = self._others
        network.believe(beliefs(self.embeddings, network), self.method.learn_weights)
        # Had a hidden fact been true, it would most likely have been observed.
        logit = network.logit[network.num_observed :] + math.log(self.method.missing)
        return logit.sigmoid().cpu()

    def _round_steps(self, facts: FactTable) -> int:
        return math.ceil(_ROUND_SHARE * self.embeddings.plan(facts).steps)

    def _e_step(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        """Each pass draws the hidden facts anew, so on average it trains toward the posterior."""
        posterior, hidden = self.consult_rules(), self._others[0].hidden
        while True:
            is_drawn = torch.rand(len(hidden), generator=batches.generator) < posterior
            world = FactTable.cat([facts, hidden[is_drawn]])
            steps = self.embeddings.plan(world).steps_per_pass
            yield from islice(self.embeddings.losses(world, batches), steps)


def beliefs(embeddings: Trainable, network: GroundRules) -> Tensor:
    """Each hidden fact's share of its query, times the answers that the query would then have."""
    hidden, graph_index = network.hidden, network.graph_index
    slot = Gaps(graph_index).surest_slots
    queries = hidden.queries(hidden.ptr[:-1] + slot[hidden.relation])
    shares = [
        (scores.gather(1, block.answer[:, None])[:, 0] - scores.logsumexp(1)).exp().cpu()
        for block, scores in score_blocks(embeddings, queries)
    ]
    answers = 1 + graph_index.known.count(queries)
    return (torch.cat([torch.zeros(0), *shares]) * answers).clamp(max=1)
