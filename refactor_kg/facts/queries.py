"""Building, joining and deduplicating batches of queries."""

from collections.abc import Sequence

import torch
from torch import Tensor

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.fact_table import NO_ENTITY, FactTable, Queries


def triple_queries(entity: Tensor, relation: Tensor, position: Tensor) -> Queries:
    """Each asks for `position`, given its entity at the other end."""
    rows = entity[:, None].repeat(1, 2).scatter(1, position[:, None], NO_ENTITY)
    return Queries(relation, rows, position)


def cat_queries(groups: Sequence[Queries]) -> Queries:
    """One batch from several, whose rows may differ in width."""
    facts = FactTable.cat([group.answered_by(torch.zeros_like(group.position)) for group in groups])
    return facts.queries(facts.ptr[:-1] + torch.cat([group.position for group in groups]))


def distinct_queries(queries: Queries) -> tuple[Tensor, Tensor]:
    """For each set of queries that ask the same, the index of its first; and each query's set."""
    columns = queries.relation, queries.position, *queries.given.unbind(1)
    first, number, _ = distinct_rows(column.numpy() for column in columns)
    return torch.from_numpy(first), torch.from_numpy(number)
