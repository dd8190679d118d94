"""The one training loop."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from refactor_kg.errors import RefactorKGError
from refactor_kg.evaluation.ranking import rank_answers
from refactor_kg.evaluation.split import Split
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.training.history import History, Training
from refactor_kg.training.interrupts import stop_and_clock
from refactor_kg.training.journal import State
from refactor_kg.training.plan import Plan
from refactor_kg.training.progress import Reporter, logger, reporting
from refactor_kg.training.resumable_batches import ResumableBatches
from refactor_kg.training.run import Run
from refactor_kg.training.scorer import Scorer
from refactor_kg.training.selection import Selection
from refactor_kg.training.sharing import pool_gradients

_PUT_BACK_SHARE = 0.25  # Of the selected model's steps, to train the withheld facts into it.


class Trainable(Scorer):
    """A scorer that the loop trains by gradient steps, selecting on validation MRR.

    A subclass defines `forward`, `plan`, `optimizer` and `losses`. `CONTRIBUTING.md` has a whole
    one.

    Args:
        graph: The graph whose ids it works in.

    Example:
        >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
        >>> scorer = rk.models.Recipe.resolve(rk.models.TransE(epochs=3), graph, 0).build(graph)
        >>> isinstance(scorer, rk.models.Trainable), scorer.plan(graph.table).steps
        (True, 3)
    """

    title = "model"  # For the progress bar.

    @abstractmethod
    def plan(self, facts: FactTable) -> Plan:
        """Set the training budget.

        Args:
            facts: The facts to train on.

        Returns:
            How many steps to take, and how often to validate.
        """

    @abstractmethod
    def optimizer(self) -> torch.optim.Optimizer:
        """Make the optimiser.

        Returns:
            A new one, for the weights that the losses reach.
        """

    @abstractmethod
    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        """Compute the training losses. The weights change between two of them.

        Args:
            facts: The facts to train on.
            batches: Draw all randomness from it, so that the seed decides it and a checkpoint
                resumes.

        Yields:
            Each step's loss, without end.
        """

    def working_state(self) -> list[Tensor]:
        """Name what a checkpoint must refill besides the weights.

        Returns:
            The tensors outside `state_dict` that training changes. By default there are none.
        """
        return []

    def fit(self, split: Split, run: Run) -> Training:
        with reporting(f"{'Adapting' if run.adapting else 'Training'} the {self.title}") as bar:
            trainer = Trainer(self, split, run, bar)
            trainer.select()
        spare_seconds = run.clock.seconds_left
        return Training(trainer.history, lambda: trainer.put_back(spare_seconds))


@dataclass
class _Position:
    """How far a stage has come."""

    step: int = 0
    is_over: bool = False
    progress: float = 0.0
    recent: list[float] = field(default_factory=list)  # The losses since the last check.
    checks_done: int = 0


class Trainer:
    """Trains one scorer in two stages: to select its weights, and to put withheld facts back."""

    # Each stage has its own.
    now: _Position
    selection: Selection
    batches: ResumableBatches

    def __init__(self, scorer: Trainable, split: Split, run: Run, reporter: Reporter) -> None:
        self.scorer, self.split, self.run, self.reporter = scorer, split, run, reporter
        self.generator, self.journal = run.generator(), run.journal
        self.optimizer = scorer.optimizer()
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.queries, self.known = split.validation(self.generator)
        self.puts_back = scorer.memorises and len(split.final) > len(split.train)
        self.history, self.check_seconds = History(), 0.0
        self.plan = scorer.plan(split.train)

    def select(self) -> None:
        with self._stage("selecting", self.split.asked):
            if self.run.adapting and not self.history.checks:
                self._check(None)
            if not self.now.is_over:
                self._descend()
            if self.selection.weights is not None:
                self.scorer.load_state_dict(self.selection.weights)
        self.puts_back &= self.history.stopped_by != "divergence"
        self.reporter.advance_to(1.0)
        self._settle(self.split.train)

    def put_back(self, seconds: float) -> None:
        if self.puts_back:
            with self._stage("putting back"):
                if not self.now.is_over:
                    self._memorise(self.run.within(seconds))
        if len(self.split.final) > len(self.split.train):
            self._settle(self.split.final)

    @torch.no_grad()
    def _settle(self, facts: FactTable) -> None:
        self.optimizer.zero_grad()
        # Processes that each took whole steps may have drifted apart by rounding.
        self.run.shard.take_first(self.scorer.state_dict().values())
        self.scorer.observe(facts)

    @torch.enable_grad()
    def _descend(self) -> None:
        plan, now = self.plan, self.now
        start, resumed_at = time.monotonic(), now.progress
        seconds = self.run.clock.seconds_left / (1 + _PUT_BACK_SHARE * self.puts_back)
        losses = self.scorer.losses(self.split.train, self.batches)
        while now.step < plan.steps:
            now.recent.append(self._step(next(losses), plan.rate(now.progress)))
            if not math.isfinite(now.recent[-1]):
                return self._note_divergence()
            # Leave time for the last check, and for observing the final facts.
            spent = (time.monotonic() - start + 2 * self.check_seconds) / max(seconds, 1e-9)
            is_interrupted, spent = stop_and_clock(spent, self.run.shard)
            by_clock = resumed_at + (1 - resumed_at) * spent
            self._advance_to(min(1.0, max(now.step / plan.steps, by_clock, now.progress)))
            if now.progress == 1 and now.step < plan.steps:
                self.history.stopped_by = "max_minutes"
                break
            if self.selection.should_stop(plan):
                self.history.stopped_by = "patience"
                break
            if now.step < plan.steps and self.batches.knows_place:
                self.journal.offer(self._state, now=is_interrupted)
            if now.step < plan.steps and is_interrupted:
                self.history.stopped_by = "interrupt"
                return self._advance_to(1.0)
        return None

    def _advance_to(self, progress: float) -> None:
        now = self.now
        now.progress, checks_due = progress, int(progress * self.plan.checks + 1e-9)
        self.reporter.advance_to(progress)
        if checks_due > now.checks_done and now.recent:
            self._check(sum(now.recent) / len(now.recent))
            now.checks_done, now.recent = checks_due, []

    def _step(self, loss: Tensor, rate: float) -> float:
        groups = self.optimizer.param_groups
        self.optimizer.zero_grad()
        loss.backward()
        if self.batches.is_shared:
            weights = [weight for group in groups for weight in group["params"]]
            loss = pool_gradients(weights, loss, self.run.shard)
        if math.isfinite(value := loss.item()):
            for group, full_rate in zip(groups, self.rates, strict=True):
                group["lr"] = full_rate * rate
            self.optimizer.step()
        self.now.step += 1
        return value

    @torch.no_grad()
    def _check(self, loss: float | None) -> None:
        step, start = self.now.step, time.monotonic()
        self.scorer.observe(self.split.train)
        quality = rank_answers(self.scorer, self.queries, self.known, self.run.shard).reciprocal()
        mrr = float(quality.mean()) if len(quality) else 0.0
        self.selection.add(quality, self.plan)
        if self.selection.is_worth_keeping(quality, self.plan):
            weights = self.scorer.state_dict()
            self.selection.weights = {name: value.clone() for name, value in weights.items()}
            self.history.selected_step, self.history.validation_mrr = step, mrr
        self.history.checks.append((step, loss, mrr))
        if len(quality):
            self.reporter.status(f"step {step}, validation MRR {mrr:.3f}")
        self.check_seconds = time.monotonic() - start

    @torch.enable_grad()
    def _memorise(self, run: Run) -> None:
        """Train on every fact: after Ctrl-C too, for one pass, unless the clock says stop."""
        losses = self.scorer.losses(self.split.final, self.batches)
        plan = self.scorer.plan(self.split.final)
        one_pass = plan.steps_per_pass if plan.steps_per_pass <= plan.steps else 0
        steps = max(one_pass, math.ceil(_PUT_BACK_SHARE * self.history.selected_step))
        for step in range(self.now.step, steps):
            if run.is_late() or (step >= one_pass and run.is_interrupted()):
                break
            self._step(next(losses), self.plan.rate(1 - _PUT_BACK_SHARE * (1 - step / steps)))
            if self.batches.knows_place:
                self.journal.offer(self._state)

    def _note_divergence(self) -> None:
        advice = "lower the method's learning_rate or step_size"
        if self.selection.weights is None:
            raise RefactorKGError(f"Training diverged (its loss isn't finite): {advice}.")
        self.history.stopped_by = "divergence"
        logger.warning("Training diverged: keeping the best model so far. To avoid it, %s.", advice)

    @contextmanager
    def _stage(self, name: str, asked: Tensor | None = None) -> Iterator[None]:
        """One stream of steps, which starts where a checkpoint left it."""
        self.now, self.selection = _Position(), Selection()
        self.batches = ResumableBatches(
            self.generator, self.run.shard, lambda: self.journal.offer(self._state), asked
        )
        if state := self.journal.begin(f"{self.scorer.title}: {name}"):
            self._restore(state)
        yield
        self.now, self.selection = _Position(is_over=True), Selection()
        self.batches = ResumableBatches(self.generator)  # So that no cycle holds the optimiser.
        self.journal.finish(self._state)

    def _state(self) -> State:
        will_step = self.puts_back or not self.now.is_over
        return {
            "position": vars(self.now),
            "selection": vars(self.selection),
            "history": vars(self.history),
            "batches": self.batches.state_dict(),
            "optimizer": self.optimizer.state_dict()["state"] if will_step else {},
            "weights": self.scorer.state_dict(),
            "working": self._working_state(),
        }

    @torch.no_grad()
    def _restore(self, state: State) -> None:
        self.now, self.selection = _Position(**state["position"]), Selection(**state["selection"])
        if (top := self.selection.top) is not None:
            # Under another time limit, the sample had another size.
            shared = min(len(top), len(self.queries))
            self.selection.top, self.queries = top[:shared], self.queries[:shared]
        self.history = History(**state["history"])
        self.history.checks = [(step, loss, mrr) for step, loss, mrr in self.history.checks]
        if self.history.checks:  # They have left the scorer observing these facts.
            self.scorer.observe(self.split.train)
        self.batches.load_state_dict(state["batches"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
        self.scorer.load_state_dict(state["weights"])
        for tensor, saved in zip(self._working_state(), state["working"], strict=True):
            tensor.copy_(saved)

    def _working_state(self) -> list[Tensor]:
        parts = (part for part in self.scorer.modules() if isinstance(part, Trainable))
        return [tensor for part in parts for tensor in part.working_state()]
