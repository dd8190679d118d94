"""A predictor for a graph that has gained or lost a few facts, without training."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from refactor_kg.errors import InputError, warn
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.names import quote, quote_some, warn_of_lookalikes
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.changes import Changes
from refactor_kg.io.verdicts import read_verdicts
from refactor_kg.models.base.method import Composite
from refactor_kg.models.base.protocols import FollowsChanges, follow
from refactor_kg.ops.distributed import ALONE
from refactor_kg.probability.verdicts import Verdicts
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import GraphLike, as_facts, as_graph, is_path
from refactor_kg.tasks.link_prediction.limits import require_within_limits
from refactor_kg.training import Run
from refactor_kg.training.progress import announce

if TYPE_CHECKING:
    import pandas as pd


def update(
    source: Fitted,
    add: GraphLike,
    remove: GraphLike,
    reject: GraphLike,
    verdicts: os.PathLike[str] | str | pd.DataFrame | None = None,
) -> Fitted:
    old = source.graph
    added, removed = _facts(add, old, True), _facts(remove, old, False)
    rejected = _facts(reject, old, False)
    if verdicts is not None:
        yes, no = read_verdicts(verdicts, old)
        added, rejected = added + yes, rejected + no
    grown = old + added
    for before, after in (old.entities, grown.entities), (old.relations, grown.relations):
        warn_of_lookalikes(after, after.kind, first_new=len(before))
        if new := after.names(range(len(before), len(after))):
            announce(f"New {after.kind} names: {quote_some(new)}.")
    true, false = grown.encode(added), grown.encode(rejected)
    _require_apart(grown, true, false, "rejected")
    _require_apart(grown, true, grown.encode(removed, skip_unknown=True), "removed")
    _warn_of(removed - old, "The graph lacks these facts, so there is nothing to remove")
    warn_if_accepted(grown.with_table(true[source.probabilities.rejected.contains(true)]))
    fitted = _followed(source, grown - removed - rejected)
    return replace(
        fitted,
        valid=source.valid and source.valid - removed - rejected,
        verdicts=_verdicts(source, true, false).agreeing_with(fitted.graph.table) or None,
    )


def warn_if_accepted(rejected: KnowledgeGraph) -> None:
    _warn_of(rejected, "These facts were rejected before, and now count as true")


def _facts(value: GraphLike, graph: KnowledgeGraph, truth: bool | None) -> KnowledgeGraph:
    facts = as_facts(value) if isinstance(value, str) and not is_path(value) else value
    return graph.resolve(as_graph(facts, graph, truth))


@torch.no_grad()
def _followed(source: Fitted, graph: KnowledgeGraph) -> Fitted:
    changes, old = Changes.of(source.graph, graph), source.graph
    has_same_names = (graph.num_nodes, len(graph.arity)) == (old.num_nodes, len(old.arity))
    if has_same_names and not any(map(len, changes)):
        return replace(source, graph=graph.with_table(old.table))
    require_within_limits(graph)
    _require_able(source, graph, changes)
    recipe = source.recipe
    if isinstance(recipe.method, Composite):  # A part may not take a new relation's arity.
        suited = recipe.for_graph(graph, adapt=False).parts
        recipe = recipe.only(name for name in recipe.parts if name in suited)
    for part in recipe.parts.values():
        part.check(graph)
    scorer = recipe.build(graph, source.scorer.device)
    follow(scorer, source.scorer, changes, Run(recipe.seed, shard=ALONE))
    scorer.observe(graph.table)
    thresholds = source.thresholds and source.thresholds.extended(len(graph.relations))
    return replace(source, recipe=recipe, graph=graph, scorer=scorer, thresholds=thresholds)


def _verdicts(source: Fitted, true: FactTable, false: FactTable) -> Verdicts:
    """The earlier ones, and these as the model judged them before it knew."""
    if not len(false):  # Additions alone say nothing of how often suggestions are right.
        true = true[:0]
    if source.verdicts is not None:
        false = false[~AnswerIndex(source.verdicts.false).contains(false)]
    facts = FactTable.cat([true, false])
    is_judged = facts.relation < len(source.graph.relations)
    is_judged[facts.slot_facts()[0][facts.member >= source.graph.num_nodes]] = False
    odds = torch.full((len(facts),), torch.inf, dtype=torch.double)
    odds[is_judged] = source.probabilities.log_odds(facts[is_judged])
    new = Verdicts.learned(facts, torch.arange(len(facts)) < len(true), odds)
    return new if source.verdicts is None else source.verdicts + new


def _require_able(source: Fitted, graph: KnowledgeGraph, changes: Changes) -> None:
    method, scorer = source.recipe.method, source.scorer
    if not graph.num_facts:
        raise InputError("No fact would be left in the graph.")
    new = list(graph.relations)[len(source.graph.relations) :]
    if new and not method.is_pretrained:
        cause = f"has no weights for the new relations {quote_some(new)}"
    elif method.transfers or (scorer.memorises and isinstance(scorer, FollowsChanges)):
        return
    elif not scorer.memorises:
        cause = "is tied to the facts that it was trained on"
    elif new := list(graph.entities)[source.graph.num_nodes :]:
        cause = f"has no vectors for the new entities {quote_some(new)}"
    elif len(changes.removed):
        cause = "can't forget a fact that it was trained on"
    else:
        return
    raise InputError(
        f"This {quote(method.name)} model {cause}. Fit it to the changed graph, or use the "
        "default method, which takes any update."
    )


def _require_apart(graph: KnowledgeGraph, added: FactTable, others: FactTable, how: str) -> None:
    if both := graph.with_table(added[AnswerIndex(others).contains(added)][:1]).facts():
        raise InputError(f"{both[0]} is both added and {how}.")


def _warn_of(facts: KnowledgeGraph, message: str) -> None:
    if facts.num_facts:
        listed = quote_some(list(map(str, facts.facts())))
        warn(f"{message}: {listed}.")
