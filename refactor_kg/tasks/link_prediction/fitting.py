"""Training a method on a graph, and moving the result to another."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import torch

from refactor_kg.default_methods import DEFAULT_MISSING
from refactor_kg.errors import InputError, Remedy
from refactor_kg.evaluation.ranking import rank_answers
from refactor_kg.evaluation.split import Split
from refactor_kg.evaluation.validation import Validation
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.names import quote, quote_some
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models import METHODS, Method
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.ops.distributed import ALONE, Shard
from refactor_kg.persistence.checkpoint import Checkpoint
from refactor_kg.persistence.job import job_of, model_digest, require_same_everywhere
from refactor_kg.probability.calibration import Calibration
from refactor_kg.probability.correction import USUAL_THRESHOLD, best_threshold, corrected
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.link_prediction.limits import (
    memory_errors_explained,
    require_memory,
    require_within_limits,
)
from refactor_kg.tasks.link_prediction.updating import warn_if_accepted
from refactor_kg.tasks.link_prediction.withholding import given_split, require_facts, withhold
from refactor_kg.training import History, Run, Scorer
from refactor_kg.training.interrupts import (
    graceful_interrupts,
    warn_if_interrupted,
    was_interrupted,
)
from refactor_kg.training.journal import Journal
from refactor_kg.training.progress import announce, logger

_FACTS_TO_COUNT_TWICE = 1000  # Up to here, validating an untrained model takes no time to speak of.
_CALIBRATING_SHARE = 0.05  # Of `max_minutes`.


@memory_errors_explained()
def fit(
    method: Method,
    graph: KnowledgeGraph,
    valid: KnowledgeGraph | None,
    run: Run,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
    adapt: bool = True,
    missing: float = DEFAULT_MISSING,
    target: tuple[str, ...] = (),
) -> tuple[Fitted, History]:
    if not (adapt or method.is_pretrained):
        raise InputError(
            f"This {quote(method.name)} model has no pretrained weights, so it must train on the "
            "graph. Use adapt=True, or the default method.",
            Remedy.ADAPT,
        )
    require_within_limits(graph)
    require_facts(graph, target if adapt else ())
    if graph.x is not None and not adapt:
        logger.warning("The graph's features play no part, since only adapting learns to use them.")
    recipe = Recipe.resolve(method, graph, run.seed, adapt, target)
    scorer = recipe.build(graph, device)
    require_memory(scorer)
    if valid is not None:
        split = given_split(graph, valid, run.seed, target)
    else:
        split = withhold(graph, run.seed, target) if adapt else Split.of_all(graph.table)
    fitted = Fitted(recipe, graph, scorer, Calibration(missing), valid)
    fitted, history = _train(fitted, split, run, checkpoint if adapt else None, adapt=adapt)
    if graph.num_facts <= _FACTS_TO_COUNT_TWICE:
        fitted = validated(fitted)
    report_validation(fitted)
    return fitted, history


@memory_errors_explained()
def transfer(
    source: Fitted,
    graph: KnowledgeGraph,
    run: Run,
    checkpoint: Checkpoint | None = None,
) -> tuple[Fitted, History | None]:
    """It trains on the new graph too if `run.adapting`."""
    method = source.recipe.method
    if not method.transfers:
        able = ", ".join(name for name, other in METHODS.items() if other.transfers)
        raise InputError(
            f"The method {quote(method.name)} learns a vector for each entity, so it can't "
            f"transfer to another graph. These methods can: {able}."
        )
    # The old relations stay, facts or none, so that a later transfer still has their weights.
    graph = graph.with_relations_of(source.graph).with_labels_of(source.graph)
    new = list(graph.relations)[len(source.graph.relations) :]
    if new and not (run.adapting or method.is_pretrained):
        raise InputError(
            f"The model never saw these relations: {quote_some(new)}. "
            "Use adapt=True to learn them from this graph.",
            Remedy.ADAPT,
        )
    if not len(graph.entities):
        raise InputError("The graph is empty.")
    require_within_limits(graph)
    recipe = source.recipe.for_graph(graph, run.adapting)
    scorer = recipe.build(graph, source.scorer.device)
    require_memory(scorer)
    # The validation facts stay behind: they may be as private as the old graph.
    fitted = Fitted(recipe, graph, scorer, source.calibration, valid=None)
    if source.verdicts is not None:
        fitted = replace(fitted, verdicts=source.verdicts.moved(source.graph, graph))
        rejected = graph.encode(source.graph.with_table(source.verdicts.false), skip_unknown=True)
        warn_if_accepted(graph.with_table(rejected[AnswerIndex(graph.table).contains(rejected)]))
    with torch.no_grad():
        scorer.rebind(source.scorer, run)
        if not run.adapting:
            scorer.observe(graph.table)
            thresholds = source.thresholds and source.thresholds.extended(len(graph.relations))
            return replace(fitted.trimmed(), thresholds=thresholds), None
    require_facts(graph, recipe.target)
    verdicts, split = fitted.verdicts, withhold(graph, run.seed, recipe.target)
    if scorer.keeps_memory:  # So it keeps what was measured on facts that it hadn't seen.
        fitted, history = _train(fitted, split, run, checkpoint, source.scorer, adapt=False)
        fitted = replace(fitted, validation=source.validation)
    else:
        fitted = replace(fitted, calibration=Calibration(source.calibration.missing), verdicts=None)
        fitted, history = _train(fitted, split, run, checkpoint, source.scorer)
        fitted = replace(fitted, verdicts=verdicts)
    report_validation(fitted)
    return fitted, history


def validated(fitted: Fitted, shard: Shard = ALONE) -> Fitted:
    """With a `validation`, if it lacks one and can get one by counting the graph once more."""
    if fitted.validation or not (recounted := _recounted(fitted)):
        return fitted
    scorer, split = recounted[0].scorer, recounted[1]
    queries, known = split.validation(Run(fitted.recipe.seed, shard=ALONE).generator())
    mrr = float(rank_answers(scorer, queries, known, shard).reciprocal().mean())
    return replace(fitted, validation=Validation.of(mrr, scorer.graph_index, queries, known))


def with_threshold(fitted: Fitted) -> Fitted:
    """With a threshold for `classify`, likewise. If it can't count again, with the usual one."""
    if fitted.calibration.threshold is not None or fitted.thresholds is not None:
        return fitted
    threshold, generator = USUAL_THRESHOLD, torch.Generator().manual_seed(fitted.recipe.seed)
    if recounted := _recounted(fitted):
        threshold = best_threshold(recounted[0].probabilities, recounted[1], generator)
    return replace(fitted, calibration=replace(fitted.calibration, threshold=threshold))


def _recounted(fitted: Fitted) -> tuple[Fitted, Split] | None:
    """A pretrained model without a slice of its facts."""
    graph, run = fitted.graph, Run(fitted.recipe.seed, shard=ALONE)
    if not fitted.recipe.method.is_pretrained or graph.num_facts < 2:
        return None
    split = withhold(graph, run.seed, fitted.recipe.target)
    if not len(split.valid):
        return None
    return transfer(fitted, graph.with_table(split.train), run)[0], split


def report_validation(fitted: Fitted, only_if_poor: bool = False) -> None:
    if fitted.validation is None:
        return
    if not fitted.validation.beats_popularity:
        logger.warning("%s", fitted.validation)
    elif not only_if_poor:
        announce(str(fitted.validation))


@torch.no_grad()
def _train(
    fitted: Fitted,
    split: Split,
    run: Run,
    checkpoint: Checkpoint | None,
    source: Scorer | None = None,
    adapt: bool = True,
) -> tuple[Fitted, History]:
    scorer, seconds = fitted.scorer, run.clock.seconds_left
    split = replace(split, seconds=-run.shard.highest(-seconds))
    run = run.within((1 - _CALIBRATING_SHARE) * seconds)
    with graceful_interrupts(), _journal(fitted, source, checkpoint, run.shard) as journal:
        history, put_back = scorer.fit(split, replace(run, journal=journal))
        warn_if_interrupted(history)
        if len(split.valid):  # These facts are still unseen.
            fitted = _with_validation(fitted, split, run, history)
            if adapt:
                fitted = _calibrated(fitted, split, run)
        put_back()
    return fitted.trimmed(), history


def _calibrated(fitted: Fitted, split: Split, run: Run) -> Fitted:
    """A pretrained method's probabilities do without the correction if time runs out."""

    def stop_if_late(*_: object) -> None:
        if fitted.recipe.method.is_pretrained and run.clock.is_limited and run.is_late():
            raise TimeoutError

    with suppress(TimeoutError), fitted.scorer.register_forward_pre_hook(stop_if_late):
        return replace(fitted, calibration=corrected(fitted.probabilities, split, run.seed))
    return fitted


def _with_validation(fitted: Fitted, split: Split, run: Run, history: History) -> Fitted:
    graph_index = fitted.scorer.graph_index
    if history.validation_mrr is None:
        return fitted
    questions = split.validation(run.generator())
    return replace(
        fitted, validation=Validation.of(history.validation_mrr, graph_index, *questions)
    )


@contextmanager
def _journal(
    fitted: Fitted, source: Scorer | None, checkpoint: Checkpoint | None, shard: Shard
) -> Iterator[Journal]:
    if checkpoint is not None or shard.count > 1:
        job = job_of(fitted.recipe, fitted.graph, fitted.valid)
        job["model to start from"] = model_digest(source)
        require_same_everywhere(job | {"use of checkpoints": checkpoint is not None}, shard)
    if checkpoint is None:
        yield Journal()
        return
    with checkpoint:
        yield checkpoint.open(job, shard)
        checkpoint.close(was_interrupted(), shard)
