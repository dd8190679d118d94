"""Which facts a training learns from, asks about, and is judged on."""

from refactor_kg.errors import InputError
from refactor_kg.evaluation.resemblance import facts_like
from refactor_kg.evaluation.split import Split
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.mirrors import has_mirror_in
from refactor_kg.facts.names import quote_some
from refactor_kg.facts.splitting import choose_withheld
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.target import is_of

_WITHHELD_SHARE, MOST_WITHHELD = 0.1, 2000


def withhold(graph: KnowledgeGraph, seed: int, target: tuple[str, ...] = ()) -> Split:
    """A slice of the graph, or of its target. That may hold an entity's only fact of the target,
    as the missing facts often do."""
    table = graph.table
    if not target:
        kept, withheld = graph.split(_share(graph.num_facts), seed)
        return Split(kept.table, withheld.table, table)
    is_target = is_of(graph, table, target)
    is_out = choose_withheld(table, graph.num_nodes, _share(int(is_target.sum())), seed, is_target)
    return Split(table[~is_out], table[is_out & is_target], table, is_target[~is_out])


def given_split(
    graph: KnowledgeGraph, valid: KnowledgeGraph, seed: int, target: tuple[str, ...] = ()
) -> Split:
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
    if not target:
        return Split(graph.table, facts, graph.table, facts_like(facts, graph.table, seed))
    if not len(facts := facts[is_of(graph, facts, target)]):
        raise InputError(
            f"No usable validation fact is of the target, {quote_some(target)}. Leave valid out to "
            "withhold a slice of the target instead."
        )
    return Split(graph.table, facts, graph.table, is_of(graph, graph.table, target))


def require_facts(graph: KnowledgeGraph, target: tuple[str, ...] = ()) -> None:
    if graph.num_facts < 2:
        raise InputError(f"Training needs at least 2 facts, but the graph has {graph.num_facts}.")
    if target and (count := int(is_of(graph, graph.table, target).sum())) < 2:
        raise InputError(
            f"Training needs at least 2 facts of the target, {quote_some(target)}, but the graph "
            f"has {count}."
        )


def _share(num_facts: int) -> float:
    return min(_WITHHELD_SHARE, MOST_WITHHELD / max(1, num_facts))
