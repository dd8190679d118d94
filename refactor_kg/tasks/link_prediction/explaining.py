"""A link predictor's reasons for one fact."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.explain import Explanation
from refactor_kg.explain.breakdown import Rank
from refactor_kg.explain.via import Via
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.fact import fact_names
from refactor_kg.facts.fact_table import Queries
from refactor_kg.facts.names import quote
from refactor_kg.logic.labels import Labels, fact_by_name
from refactor_kg.models.base.protocols import Explains
from refactor_kg.probability.calibration import MISSING_PER_FACT
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import encode_queries, table_of
from refactor_kg.tasks.link_prediction.decisive_facts import decisive_first
from refactor_kg.tasks.link_prediction.misplacement import misplacement
from refactor_kg.tasks.link_prediction.restatements import without_restatements


@torch.no_grad()
def explain(
    fitted: Fitted, fact: Fact, position: int, via: str | None = None, rescore: bool = True
) -> Explanation:
    """As the answer to the query that leaves `position` open. `rescore` only reorders `facts`."""
    fact = fact_by_name(fact, fitted.graph)
    relation, *names = fact_names(fact)
    if not (isinstance(position, int) and -len(names) <= position < len(names)):
        raise InputError(f"position must be from 0 to {len(names) - 1}, not {quote(position)}.")
    position %= len(names)
    asked = Fact(relation, *names[:position], None, *names[position + 1 :])
    query, answer = (
        encode_queries(fitted.graph, [asked]),
        fitted.graph.entities.index(names[position]),
    )
    query.rows[0, position] = answer
    if not isinstance(fitted.scorer, Explains):
        raise InputError(
            "This method can't point to facts. The methods hybrid, pretrained, conditional, rules, "
            "refactor and hypermln can explain."
        )
    hidden = _index_of(fitted, query)
    through = None if via is None else Via.of(fitted.graph, via, names)
    reasons = fitted.scorer.explain(query, hidden, through)
    table, probabilities = query.answered_by(query.answer), fitted.probabilities
    is_rival = ~fitted.type_ban.masked(query, probabilities.taken(query), True)[0]
    is_rival[answer] = True
    place = 1 + int((reasons.scores[is_rival] > reasons.scores[answer]).sum())
    rank: Rank | None = Rank(place, int(is_rival.sum()), asked, _common_type(fitted, is_rival))
    notes = [*_regularities(fitted, table, int(hidden >= 0)), *reasons.notes]
    if misplaced := misplacement(fitted, query.relation, query.rows):
        rank = None
        notes.insert(0, f"It is never suggested: {misplaced}")
    if fitted.loop_ban.rules_out(table):
        rank = None
        notes.insert(0, "It is ruled out: no such fact repeats an entity.")
    if probabilities.rejected.contains(table):
        rank = None
        notes.insert(0, "It is ruled out: it has been rejected.")
    if hidden >= 0:
        notes.insert(0, "The graph has this fact, so it is explained as if it were missing.")
        slots = table.queries()
        scores = [
            reasons if slot == position else fitted.scorer.explain(slots[slot : slot + 1], hidden)
            for slot in range(len(slots))
        ]
        odds = probabilities.as_if_missing(table, torch.stack([own.scores for own in scores]))
    else:
        odds = probabilities.log_odds(table)
    probability = fitted.calibration.probability(odds)
    terms = reasons.rules, reasons.parts, reasons.probabilities
    explanation = Explanation(
        fact, float(probability), *terms, notes, rank, through, Labels.of(fitted.graph)
    )
    explanation.all_reasons = without_restatements(
        explanation, fitted.graph, probabilities.mirroring
    )
    explanation.all_reasons = fitted.path_records.added_to(explanation)
    if rescore and hidden < 0:
        is_rival[answer] = False
        ids = partial(_indices, fitted)
        explanation.facts = decisive_first(explanation, reasons, answer, is_rival.cpu(), ids)
    return explanation


def _regularities(fitted: Fitted, fact: FactTable, hidden: int) -> Iterator[str]:
    """What moves its probability besides the scores."""
    probabilities = fitted.probabilities
    if probabilities.second_answers(fact, hidden):
        yield "It is unlikely as a second answer, since such questions have only one."
    elif probabilities.first_cycles(fact):
        yield "It is unlikely because it closes a cycle, and this relation has none."
    elif probabilities.mirroring.is_implied(fact):
        (mirror,) = fitted.graph.with_table(probabilities.mirroring.mirrors(fact)).facts()
        text = Labels.of(fitted.graph).text(mirror)
        yield f"The graph has {text}, and stores such facts both ways."
    elif probabilities.mirroring.discount(fact, MISSING_PER_FACT) < 0.5:
        yield "It is unlikely because the graph stores such facts both ways, and has neither way."


def _common_type(fitted: Fitted, is_candidate: Tensor) -> str | None:
    kind = fitted.type_ban.common_type(is_candidate)
    return kind and fitted.graph.entities.label(kind)


def _indices(fitted: Fitted, facts: list[Fact]) -> Tensor:
    table = table_of(fitted.graph, facts)
    each = (table[place : place + 1].queries()[:1] for place in range(len(table)))
    return torch.tensor([_index_of(fitted, fact) for fact in each])


def _index_of(fitted: Fitted, fact: Queries) -> int:
    """Its place in the graph's facts, or -1."""
    if not fitted.known.contains(FactTable.from_rows(fact.relation, fact.rows)):
        return -1
    table, graph = fitted.graph.table, fitted.scorer.graph_index.adjacency
    near = torch.from_numpy(min(map(graph.facts_of, fact.rows[0].tolist()), key=len)).long()
    same_relation = near[table.relation[near] == fact.relation].unique()
    return int(same_relation[(table[same_relation].rows() == fact.rows).all(1)])
