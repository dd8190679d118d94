"""Any rule's groundings for given queries, by the body matcher."""

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import Queries
from refactor_kg.ops.matching import BodyMatcher, Pattern, Var

_MOST_ROWS_PER_QUERY = 20_000


def groundings(
    matcher: BodyMatcher,
    rule: tuple[Pattern, list[Pattern]],
    queries: Queries,
    hidden: Tensor,
    answered: bool = False,
    distinct: bool = False,
    most_rows: int | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """(query, answer, body facts) for each grounding whose head fits one of the queries.

    If `answered`, only those that give each query's own answer. If `distinct`, no two variables
    may take the same entity. Queries for a variable that the body lacks get no answer. A join
    of over `most_rows` rows is cut.
    """
    head, body = rule
    none = torch.zeros(0, dtype=torch.long)
    found = [(none, none, none.view(0, len(body)))]
    is_ours = queries.relation == head.relation
    for position in queries.position[is_ours].unique().tolist():
        asked, fits = head.terms[position], is_ours & (queries.position == position)
        query, given = _bind(head, queries, fits, skipped=None if answered else position)
        limit = most_rows or _MOST_ROWS_PER_QUERY * max(1, len(query))
        # The matcher counts queries by their bindings, so there must be one.
        matches = matcher.match(body, given or {Var(-1): query}, limit, truncate=True)
        if isinstance(asked, Var) and asked not in matches.bindings:
            continue
        query = query[matches.source]
        answer = (
            matches.bindings[asked] if isinstance(asked, Var) else torch.full_like(query, asked)
        )
        kept = (matches.facts != hidden[query, None]).all(1)
        if distinct:
            kept &= torch.stack(list(matches.bindings.values())).sort(0).values.diff(dim=0).all(0)
        found.append((query[kept], answer[kept], matches.facts[kept]))
    query, answer, facts = map(torch.cat, zip(*found, strict=True))
    return query, answer, facts


def _bind(
    head: Pattern, queries: Queries, fits: Tensor, skipped: int | None
) -> tuple[Tensor, dict[Var, Tensor]]:
    """The queries that fit the head's constants and repeated variables, and their bindings."""
    given: dict[Var, Tensor] = {}
    for position, term in enumerate(head.terms):
        if position != skipped:
            column = queries.rows[:, position]
            wanted = given.setdefault(term, column) if isinstance(term, Var) else term
            fits = fits & (column == wanted)
    return fits.nonzero().flatten(), {variable: column[fits] for variable, column in given.items()}
