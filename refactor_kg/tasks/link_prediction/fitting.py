"""Training a method on a graph, and moving the result to another."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from refactor_kg.errors import InputError, Remedy
from refactor_kg.evaluation.calibration import Calibration
from refactor_kg.evaluation.resemblance import facts_like
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.mirrors import has_mirror_in
from refactor_kg.facts.names import quote, quote_some
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models import METHODS, Method
from refactor_kg.ops import distributed
from refactor_kg.persistence.checkpoint import Checkpoint
from refactor_kg.persistence.job import job_of, model_digest, require_same_everywhere
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.link_prediction.limits import (
    memory_errors_explained,
    require_memory,
    require_within_limits,
)
from refactor_kg.training import History, Split
from refactor_kg.training.interrupts import graceful_interrupts, was_interrupted
from refactor_kg.training.journal import keeping
from refactor_kg.training.progress import logger

_WITHHELD_SHARE, _MOST_WITHHELD = 0.1, 2000
_CALIBRATING_SHARE = 0.05  # Of `max_minutes`.


@memory_errors_explained()
def fit(
    method: Method,
    seed: int,
    device: torch.device,
    graph: KnowledgeGraph,
    valid: KnowledgeGraph | None,
    deadline: float,
    checkpoint: Checkpoint | None = None,
) -> tuple[Fitted, History]:
    require_within_limits(graph)
    _require_facts(graph)
    method = method.suited_to(graph)
    scorer = method.build(graph, seed, device)
    require_memory(scorer)
    split = _withhold(graph, seed) if valid is None else given_split(graph, valid, seed)
    fitted = Fitted(method, seed, graph, scorer, Calibration(), valid)
    return fitted, _train(fitted, split, deadline, checkpoint)


@memory_errors_explained()
def transfer(
    source: Fitted,
    graph: KnowledgeGraph,
    adapt: bool,
    deadline: float,
    checkpoint: Checkpoint | None = None,
) -> tuple[Fitted, History | None]:
    method = source.method
    if not method.transfers:
        able = ", ".join(name for name, other in METHODS.items() if other.transfers)
        raise InputError(
            f"The method {quote(method.name)} learns a vector for each entity, so it can't "
            f"transfer to another graph. These methods can: {able}."
        )
    # The old relations stay, facts or none, so that a later transfer still has their weights.
    graph = graph.with_relations_of(source.graph)
    if not adapt and (new := list(graph.relations)[len(source.graph.relations) :]):
        raise InputError(
            f"The model never saw these relations: {quote_some(new)}. "
            "Use adapt=True to learn them from this graph.",
            Remedy.ADAPT,
        )
    if not len(graph.entities):
        raise InputError("The graph is empty.")
    require_within_limits(graph)
    scorer = method.build(graph, source.seed, source.scorer.device)
    require_memory(scorer)
    split = _withhold(graph, source.seed) if adapt else None
    with torch.no_grad():
        scorer.transfer_from(source.scorer, graph.table if split is None else split.train, adapt)
        if split is None:
            scorer.move_to(graph.table, deadline)
    calibration = copy.deepcopy(source.calibration)
    thresholds = None if adapt else source.thresholds
    # The validation facts stay behind: they may be as private as the old graph.
    fitted = Fitted(method, source.seed, graph, scorer, calibration, None, thresholds)
    return fitted, None if split is None else _train(fitted, split, deadline, checkpoint, source)


@torch.no_grad()
def _train(
    fitted: Fitted,
    split: Split,
    deadline: float,
    checkpoint: Checkpoint | None,
    source: Fitted | None = None,
) -> History:
    split = replace(split, seconds=-distributed.highest(time.monotonic() - deadline))
    if deadline < math.inf:
        deadline -= _CALIBRATING_SHARE * (deadline - time.monotonic())
    training = fitted.scorer.trained(split, fitted.seed, deadline, adapting=source is not None)
    with graceful_interrupts(), _resumable(fitted, source, checkpoint), training as history:
        if history.stopped_by == "interrupt":
            logger.warning("Interrupted: keeping the best model so far. Ctrl-C again aborts.")
        fitted.calibration.fit(fitted.scorer, split, fitted.seed, _times_missing(split))
    return history


@contextmanager
def _resumable(
    fitted: Fitted, source: Fitted | None, checkpoint: Checkpoint | None
) -> Iterator[None]:
    if checkpoint is not None or distributed.count() > 1:
        job = job_of(fitted) | {"model to start from": model_digest(source)}
        require_same_everywhere(job | {"use of checkpoints": checkpoint is not None})
    if checkpoint is None:
        yield
        return
    with checkpoint, keeping(checkpoint.open(job)):
        yield
        checkpoint.close(was_interrupted())


def _withhold(graph: KnowledgeGraph, seed: int) -> Split:
    _require_facts(graph)
    kept, withheld = graph.split(min(_WITHHELD_SHARE, _MOST_WITHHELD / graph.num_facts), seed)
    return Split(kept.table, withheld.table, graph.table)


def _times_missing(split: Split) -> float:
    """A smaller share of a large graph is withheld, but it is no more complete for that."""
    is_withheld = len(split.final) > len(split.train)
    return max(1, _WITHHELD_SHARE * len(split.final) / _MOST_WITHHELD) if is_withheld else 1


def given_split(graph: KnowledgeGraph, valid: KnowledgeGraph, seed: int) -> Split:
    """Select on the facts that can be ranked and aren't trained on, nor mirror one that is."""
    facts = graph.encode(valid, skip_unknown=True)
    facts = facts[~AnswerIndex(graph.table).contains(facts)]
    facts = facts[~has_mirror_in(graph.table, facts, FactTable.cat([graph.table, facts]))]
    if not len(facts):
        raise InputError(
            "No validation fact can be used: each is in the training graph, mirrors a fact of it, "
            "or names an entity or relation that it lacks. Leave valid out to withhold a slice of "
            "the graph instead."
        )
    return Split(graph.table, facts, graph.table, facts_like(facts, graph.table, seed))


def _require_facts(graph: KnowledgeGraph) -> None:
    if graph.num_facts < 2:
        raise InputError(f"Training needs at least 2 facts, but the graph has {graph.num_facts}.")
