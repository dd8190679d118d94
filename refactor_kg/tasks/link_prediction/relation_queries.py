"""Which relation joins some entities."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Any

import torch

from refactor_kg.errors import InputError
from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.fact_table import offsets
from refactor_kg.facts.names import as_names
from refactor_kg.facts.syntax import write_name
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted

_OPEN_RELATION = re.compile(r"\A\s*\?(?=\s*\()")
_CANDIDATES_AT_ONCE = 2**18


@dataclass(frozen=True)
class RelationQuery:
    entities: tuple[str, ...]

    @classmethod
    def of(cls, query: Any) -> RelationQuery | None:
        """From `"?(ada, london)"` or `("ada", None, "london")`; None for any other query."""
        match query:
            case RelationQuery():
                return query
            case str() if _OPEN_RELATION.match(query):
                names = Fact.parse(_OPEN_RELATION.sub("_", query)).entities
            case (head, None, tail):
                names = Fact("_", head, tail).entities
            case _:
                return None
        if None in names:
            raise InputError(f"{query}: a query leaves the relation or one entity open, not both.")
        return cls(tuple(filter(None, names)))

    def renamed(self, name_for: Callable[[str], str]) -> RelationQuery:
        return RelationQuery(tuple(map(name_for, self.entities)))

    def __str__(self) -> str:
        return f"?({', '.join(map(write_name, self.entities))})"


def best_relations(
    fitted: Fitted,
    queries: list[RelationQuery],
    k: int,
    include_known: bool,
    candidates: Iterable[str] | None,
) -> Iterator[tuple[RelationQuery, str, float, float]]:
    """Up to `k` for each query in turn, with the last slot's score and the fact's probability."""
    check_count(k)
    relations = fitted.graph.relations
    is_allowed = torch.full((len(relations),), candidates is None)
    if candidates is not None:
        is_allowed[list(map(relations.index, as_names(candidates)))] = True
    for some in batched(queries, max(1, _CANDIDATES_AT_ONCE // len(relations)), strict=False):
        owner, facts = _candidates(fitted, some, is_allowed)
        is_kept = ~fitted.type_ban.rules_out(facts) & (
            include_known | ~fitted.known.contains(facts)
        )
        owner, facts = owner[is_kept], facts[is_kept]
        odds = fitted.probabilities.log_odds(facts)
        order = odds.argsort(descending=True, stable=True)
        order = order[owner[order].argsort(stable=True)]
        place = torch.arange(len(order)) - offsets(owner.bincount())[owner[order]]
        order = order[(place < k) & (odds[order] > -math.inf)]
        best = facts[order]
        scores = [
            score
            for block, rows in score_blocks(fitted.scorer, best.queries(best.ptr[1:] - 1))
            for score in rows.gather(1, block.answer[:, None]).flatten().tolist()
        ]
        yield from zip(
            (some[number] for number in owner[order].tolist()),
            relations.names(best.relation),
            scores,
            fitted.calibration.probability(odds[order]).tolist(),
            strict=True,
        )


def _candidates(
    fitted: Fitted, queries: Iterable[RelationQuery], is_allowed: torch.Tensor
) -> tuple[torch.Tensor, FactTable]:
    """Each query's entities in every relation that takes as many, and whose each fact is."""
    tables, graph = [], fitted.graph
    for query in queries:
        if not (fits := graph.arity == len(query.entities)).any():
            raise InputError(f"{query}: no relation has {len(query.entities)} entities per fact.")
        relation = (fits & is_allowed).nonzero().flatten()
        row = torch.tensor(list(map(graph.entities.index, query.entities)))
        tables.append(FactTable.from_rows(relation, row.repeat(len(relation), 1)))
    return torch.repeat_interleave(torch.tensor(list(map(len, tables)))), FactTable.cat(tables)
