"""The one training loop."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field

import torch
from torch import Tensor

from refactor_kg.data.answers import AnswerIndex
from refactor_kg.data.fact_table import FactTable
from refactor_kg.errors import InputError, RefactorKGError
from refactor_kg.training.progress import Reporter, logger, reporting
from refactor_kg.training.ranking import rank_answers
from refactor_kg.training.scorer import Plan, Scorer

_VALIDATION_QUERIES = 2000
_PUT_BACK_SHARE = 0.25  # Of the selected model's steps, to train the withheld facts into it.


@dataclass(frozen=True)
class Split:
    train: FactTable
    valid: FactTable
    final: FactTable  # What the trained model reasons over: `train`, plus `valid` if withheld.


@dataclass
class History:
    """What happened in training. `checks` has a (step, loss, validation MRR) per validation."""

    checks: list[tuple[int, float | None, float]] = field(default_factory=list)
    selected_step: int = 0
    stopped_by: str = "steps"  # or "patience", "max_minutes", "interrupt", "divergence"

    @property
    def validation_mrr(self) -> float | None:
        """Of the selected model, if training got as far as a validation."""
        return next((mrr for step, _, mrr in self.checks if step == self.selected_step), None)


def deadline_after(max_minutes: float | None) -> float:
    if max_minutes is not None and not (isinstance(max_minutes, int | float) and max_minutes > 0):
        raise InputError(f"max_minutes must be a positive number, not {max_minutes!r}.")
    return math.inf if max_minutes is None else time.monotonic() + 60 * max_minutes


def train(
    scorer: Scorer, split: Split, seed: int, deadline: float = math.inf, adapting: bool = False
) -> History:
    """Leave `scorer` with the weights that rank `split.valid` best, observing `split.final`.

    When `adapting`, it never ends below the weights that it starts with. Ctrl-C ends training
    early; a second one, during the work that remains, is raised.
    """
    with reporting("Adapting" if adapting else "Training") as reporter, torch.enable_grad():
        return _Run(scorer, split, seed, deadline, reporter).complete(adapting)


def is_clearly_worse(quality: Tensor, rival: Tensor) -> bool:
    """By more than the standard error of the difference. A small validation set is noisy, and
    where it can't tell, the model that has trained longer is usually the better one."""
    loss = rival - quality
    return len(loss) > 0 and bool(loss.mean() > loss.std(correction=0) / len(loss) ** 0.5)


class _Run:
    def __init__(
        self, scorer: Scorer, split: Split, seed: int, deadline: float, reporter: Reporter
    ) -> None:
        self.scorer, self.split, self.deadline, self.reporter = scorer, split, deadline, reporter
        self.generator = torch.Generator().manual_seed(seed)
        self.optimizer = scorer.optimizer()
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        slots = torch.randperm(len(split.valid.member), generator=self.generator)
        self.queries = split.valid.queries(slots[:_VALIDATION_QUERIES])
        self.known = AnswerIndex(FactTable.cat([split.train, split.valid]))
        self.puts_back = scorer.memorises and len(split.final) > len(split.train)
        self.history = History()
        self.best: dict[str, Tensor] | None = None
        self.top: Tensor | None = None  # The reciprocal ranks with the highest mean so far.
        self.floor, self.checks_since_top, self.check_seconds = 0.0, 0, 0.0

    def complete(self, adapting: bool) -> History:
        try:
            if adapting:
                self._check(0, None)
                self.floor = self.history.checks[0][2]
            self._select(self.scorer.plan(self.split.train))
        except KeyboardInterrupt:
            self._note_interrupt()
        if self.best is not None:
            self.scorer.load_state_dict(self.best)
        if self.puts_back:
            try:
                self._put_back()
            except KeyboardInterrupt:
                self._note_interrupt()
        self.optimizer.zero_grad()
        with torch.no_grad():
            self.scorer.observe(self.split.final)
        return self.history

    def _select(self, plan: Plan) -> None:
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
            progress = min(1.0, max(step / plan.steps, by_clock))
            self.reporter.advance_to(progress)
            if (checks_due := int(progress * plan.checks + 1e-9)) > checks_done:
                self._check(step, sum(recent) / len(recent))
                checks_done, recent = checks_due, []
            if self.checks_since_top == plan.patience or (by_clock >= 1 and step < plan.steps):
                self.history.stopped_by = "max_minutes" if by_clock >= 1 else "patience"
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
        if mrr >= self.floor and not is_clearly_worse(quality, self.top):
            self.best = {name: value.clone() for name, value in self.scorer.state_dict().items()}
            self.history.selected_step = step
        self.history.checks.append((step, loss, mrr))
        self.reporter.status(f"step {step}, validation MRR {mrr:.3f}")
        self.check_seconds = time.monotonic() - start

    def _put_back(self) -> None:
        """Train on every fact: for one pass at least, unless the user or the clock says stop."""
        losses = self.scorer.losses(self.split.final, self.generator)
        one_pass = self.scorer.plan(self.split.final).steps_per_pass
        steps = max(one_pass, math.ceil(_PUT_BACK_SHARE * self.history.selected_step))
        for _ in range(one_pass if self.history.stopped_by == "interrupt" else steps):
            if time.monotonic() > self.deadline:
                break
            self._step(next(losses), 1.0)

    def _note_interrupt(self) -> None:
        if self.history.stopped_by == "interrupt":
            raise KeyboardInterrupt
        self.history.stopped_by = "interrupt"
        logger.warning("Interrupted: keeping the best model so far.")

    def _note_divergence(self) -> None:
        advice = "lower the method's learning_rate or step_size"
        if self.best is None:
            raise RefactorKGError(f"Training diverged (its loss isn't finite): {advice}.")
        self.history.stopped_by, self.puts_back = "divergence", False
        logger.warning("Training diverged: keeping the best model so far. To avoid it, %s.", advice)
