"""A link predictor's reasons for one fact."""

import math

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
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import encode_queries
from refactor_kg.tasks.link_prediction.path_records import with_records


@torch.no_grad()
def explain(fitted: Fitted, fact: Fact, position: int, via: str | None = None) -> Explanation:
    """As the answer to the query that leaves `position` open."""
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
            "This method keeps all that it knows in a vector per entity, so it can't point to "
            "facts. The methods hybrid, conditional, rules, refactor and hypermln can explain."
        )
    hidden = _index_of(fitted, query)
    through = None if via is None else Via.of(fitted.graph, via, names)
    reasons = fitted.scorer.explain(query, hidden, through)
    scores = fitted.without_known(query, reasons.scores[None].clone())
    scores[0, answer] = reasons.scores[answer]
    others = fitted.known.count(query) - int(hidden >= 0)
    probability = fitted.calibration(scores, query, fitted.gaps, others, query.answer[:, None])
    allowed = fitted.loop_ban.masked(query, scores, -math.inf)
    allowed = fitted.type_ban.masked(query, allowed, -math.inf)
    place, candidates = 1 + int((allowed > scores[0, answer]).sum()), int(allowed.isfinite().sum())
    rank: Rank | None = Rank(place, candidates, asked, _common_type(fitted, allowed[0].isfinite()))
    notes = list(reasons.notes)
    if fitted.type_ban.leaves_out(query):
        rank, kind = None, fitted.graph.entities.label(fitted.graph.types[names[position]])
        notes.insert(0, f"It is never suggested: nothing of the type {kind} fills this slot.")
    if fitted.loop_ban.rules_out(query.answered_by(query.answer)):
        probability, rank = torch.zeros(()), None
        notes.insert(0, "It is ruled out: no such fact repeats an entity.")
    if hidden >= 0:
        notes.insert(0, "The graph has this fact, so it is explained as if it were missing.")
    terms = reasons.rules, reasons.parts, reasons.probabilities
    explanation = Explanation(
        fact, float(probability), *terms, notes, rank, through, Labels.of(fitted.graph)
    )
    explanation.all_reasons = with_records(explanation, fitted.graph, fitted.scorer.graph_index)
    return explanation


def _common_type(fitted: Fitted, is_candidate: Tensor) -> str | None:
    kind = fitted.type_ban.common_type(is_candidate)
    return kind and fitted.graph.entities.label(kind)


def _index_of(fitted: Fitted, fact: Queries) -> int:
    """Its place in the graph's facts, or -1."""
    if not fitted.known.contains(FactTable.from_rows(fact.relation, fact.rows)):
        return -1
    table, graph = fitted.graph.table, fitted.scorer.graph_index.adjacency
    near = torch.from_numpy(min(map(graph.facts_of, fact.rows[0].tolist()), key=len)).long()
    same_relation = near[table.relation[near] == fact.relation].unique()
    return int(same_relation[(table[same_relation].rows() == fact.rows).all(1)])
