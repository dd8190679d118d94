"""The one training loop."""

from __future__ import annotations

import math
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from refactor_kg.data.answers import AnswerIndex
from refactor_kg.data.fact_table import FactTable, Queries
from refactor_kg.errors import RefactorKGError
from refactor_kg.training.interrupts import stop_requested
from refactor_kg.training.progress import Reporter, logger, reporting
from refactor_kg.training.ranking import rank_answers
from refactor_kg.training.records import History, Plan, Split
from refactor_kg.training.scorer import Scorer

_PUT_BACK_SHARE = 0.25  # Of the selected model's steps, to train the withheld facts into it.


class Trainable(Scorer):
    """A scorer that the loop trains by gradient steps, selecting on validation MRR."""

    memorises: bool = False  # Whether facts count only by being trained on, as in an embedding.
    asked: Tensor | None = None  # While training, `Split.asked`. One that memorises asks about all.

    @abstractmethod
    def plan(self, facts: FactTable) -> Plan: ...

    @abstractmethod
    def optimizer(self) -> torch.optim.Optimizer: ...

    @abstractmethod
    def losses(self, facts: FactTable, generator: torch.Generator) -> Iterator[Tensor]:
        """Each training step's loss, without end. The weights change between two of them."""

    @contextmanager
    def trained(
        self, split: Split, seed: int, deadline: float, adapting: bool
    ) -> Iterator[History]:
        with reporting(f"{'Adapting' if adapting else 'Training'} the {self.title}") as reporter:
            self.asked = split.asked
            run = _Run(self, split, seed, deadline, reporter)
            run.select(adapting)
            self.asked = None
        spare_seconds = deadline - time.monotonic()
        yield run.history
        run.put_back(time.monotonic() + spare_seconds)


def filtered_loss(scores: Tensor, queries: Queries, known: AnswerIndex) -> Tensor:
    """The mean cross-entropy, where a query's other answers are no rivals. It changes `scores`."""
    query, answer = known.answers(queries)
    is_other = answer != queries.answer[query]
    scores[query[is_other], answer[is_other]] = -math.inf
    return cross_entropy(scores, queries.answer)


def is_clearly_worse(quality: Tensor, rival: Tensor, errors: float) -> bool:
    """By more than this many standard errors of the difference: small validation sets are noisy."""
    loss = rival - quality
    return len(loss) > 0 and bool(loss.mean() > errors * loss.std(correction=0) / len(loss) ** 0.5)


class _Run:
    def __init__(
        self, scorer: Trainable, split: Split, seed: int, deadline: float, reporter: Reporter
    ) -> None:
        self.scorer, self.split, self.deadline, self.reporter = scorer, split, deadline, reporter
        self.generator = torch.Generator().manual_seed(seed)
        self.optimizer = scorer.optimizer()
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.queries, self.known = split.validation(self.generator)
        self.puts_back = scorer.memorises and len(split.final) > len(split.train)
        self.history = History()
        self.best: dict[str, Tensor] | None = None
        self.top: Tensor | None = None  # The reciprocal ranks with the highest mean so far.
        self.checks_since_top, self.check_seconds = 0, 0.0
        self.plan = scorer.plan(split.train)

    def select(self, adapting: bool) -> None:
        if adapting:
            self._check(0, None)
        self._descend(self.plan)
        if self.best is not None:
            self.scorer.load_state_dict(self.best)
        self._settle(self.split.train)

    def put_back(self, deadline: float) -> None:
        if self.puts_back:
            self._memorise(deadline)
        if len(self.split.final) > len(self.split.train):
            self._settle(self.split.final)

    @torch.no_grad()
    def _settle(self, facts: FactTable) -> None:
        self.optimizer.zero_grad()
        self.scorer.observe(facts)

    @torch.enable_grad()
    def _descend(self, plan: Plan) -> None:
        start = time.monotonic()
        seconds = (self.deadline - start) / (1 + _PUT_BACK_SHARE * self.puts_back)
        losses = self.scorer.losses(self.split.train, self.generator)
        progress, checks_done, recent = 0.0, 0, []
        for step in range(1, plan.steps + 1):
            recent.append(self._step(next(losses), plan.rate(progress)))
            if not math.isfinite(recent[-1]):
                return self._note_divergence()
            # Leave time for the last check, and for observing the final facts.
            by_clock = (time.monotonic() - start + 2 * self.check_seconds) / max(seconds, 1e-9)
            progress = 1.0 if stop_requested() else min(1.0, max(step / plan.steps, by_clock))
            self.reporter.advance_to(progress)
            if (checks_due := int(progress * plan.checks + 1e-9)) > checks_done:
                self._check(step, sum(recent) / len(recent))
                checks_done, recent = checks_due, []
            if progress == 1 and step < plan.steps:
                self.history.stopped_by = "max_minutes" if by_clock >= 1 else "interrupt"
                break
            if self.checks_since_top == plan.patience:
                self.history.stopped_by = "patience"
                break
        return self.reporter.advance_to(1.0)

    def _step(self, loss: Tensor, rate: float) -> float:
        if math.isfinite(value := loss.item()):
            for group, full_rate in zip(self.optimizer.param_groups, self.rates, strict=True):
                group["lr"] = full_rate * rate
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return value

    @torch.no_grad()
    def _check(self, step: int, loss: float | None) -> None:
        start = time.monotonic()
        self.scorer.observe(self.split.train)
        quality = rank_answers(self.scorer, self.queries, self.known).reciprocal()
        mrr = float(quality.mean()) if len(quality) else 0.0
        self.checks_since_top += 1
        if self.top is None or quality.sum() >= self.top.sum():
            self.top, self.checks_since_top = quality, 0
        # Where validation can't tell, the model that has trained longer is usually the better,
        # the more so if its learning rate cools down.
        if not is_clearly_worse(quality, self.top, errors=2 if self.plan.cool_down else 1):
            self.best = {name: value.clone() for name, value in self.scorer.state_dict().items()}
            self.history.selected_step, self.history.validation_mrr = step, mrr
        self.history.checks.append((step, loss, mrr))
        if len(quality):
            self.reporter.status(f"step {step}, validation MRR {mrr:.3f}")
        self.check_seconds = time.monotonic() - start

    @torch.enable_grad()
    def _memorise(self, deadline: float) -> None:
        """Train on every fact: after Ctrl-C too, for one pass, unless the clock says stop."""
        losses = self.scorer.losses(self.split.final, self.generator)
        one_pass = self.scorer.plan(self.split.final).steps_per_pass
        steps = max(one_pass, math.ceil(_PUT_BACK_SHARE * self.history.selected_step))
        for step in range(steps):
            if time.monotonic() > deadline or (step >= one_pass and stop_requested()):
                break
            self._step(next(losses), self.plan.rate(1 - _PUT_BACK_SHARE * (1 - step / steps)))

    def _note_divergence(self) -> None:
        advice = "lower the method's learning_rate or step_size"
        if self.best is None:
            raise RefactorKGError(f"Training diverged (its loss isn't finite): {advice}.")
        self.history.stopped_by, self.puts_back = "divergence", False
        logger.warning("Training diverged: keeping the best model so far. To avoid it, %s.", advice)
