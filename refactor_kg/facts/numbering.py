"""From rows of names to ids. Facts from every source pass through here."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.answers import distinct_facts
from refactor_kg.facts.fact import MAX_ARITY
from refactor_kg.facts.fact_table import FactTable, common_arity, offsets
from refactor_kg.facts.names import quote, warn_of_lookalikes
from refactor_kg.facts.rows import Rows, factorize
from refactor_kg.facts.vocabulary import Vocabulary

PLAIN_RELATION = "edge"  # For graphs whose edges have no types.


class NumberedFacts(NamedTuple):
    table: FactTable
    entities: Vocabulary
    relations: Vocabulary
    arity: Tensor


def number_facts(sources: Sequence[Rows]) -> NumberedFacts:
    """Give ids in order of first appearance. Each row is a relation and then its entities."""
    texts, coded = _in_shared_codes(sources)
    relation, relations = renumber(coded.relation, texts, "relation")
    member, entities = renumber(coded.member, texts, "entity")
    table = FactTable(relation, coded.ptr, member)
    arity = _arity_of_relations(table, relations, sources)
    for names in (entities, relations):
        warn_of_lookalikes(names, names.kind)
    return NumberedFacts(without_duplicates(table), entities, relations, arity)


def without_duplicates(table: FactTable) -> FactTable:
    distinct = distinct_facts(table)
    return table if len(distinct) == len(table) else table[distinct]


def first_occurrences(ids: Tensor, num_ids: int) -> Tensor:
    """Where each id first stands, or `len(ids)` if it doesn't."""
    first, places = torch.full((num_ids,), len(ids)), torch.from_numpy(np.arange(len(ids)))
    return first.scatter_reduce_(0, ids, places, "amin")


def _in_shared_codes(sources: Sequence[Rows]) -> tuple[list[str], FactTable]:
    if len(sources) == 1:
        return sources[0].texts, _as_table(sources[0], sources[0].code)
    texts, shared = factorize(chain.from_iterable(rows.texts for rows in sources))
    recodings = shared.split([len(rows.texts) for rows in sources])
    pairs = zip(sources, recodings, strict=True)
    return texts, FactTable.cat([_as_table(rows, new[rows.code]) for rows, new in pairs])


def _as_table(rows: Rows, code: Tensor) -> FactTable:
    rows.refuse(rows.width < 2, "is too short: a fact needs a relation and at least one entity.")
    rows.refuse(rows.width > MAX_ARITY + 1, f"has more than {MAX_ARITY} entities, the limit.")
    if rows.matrix is not None:
        matrix = code.numpy().reshape(len(rows), -1)
        ptr = np.arange(0, matrix[:, 1:].size + 1, matrix.shape[1] - 1)
        return FactTable(
            *map(torch.from_numpy, (matrix[:, 0].copy(), ptr, matrix[:, 1:].flatten()))
        )
    is_entity = torch.ones_like(code, dtype=torch.bool).index_fill_(0, rows.ptr[:-1], False)
    return FactTable(code[rows.ptr[:-1]], offsets(rows.width - 1), code[is_entity])


def renumber(code: Tensor, texts: list[str], kind: str) -> tuple[Tensor, Vocabulary]:
    first = first_occurrences(code, len(texts))
    used = code[first[first < len(code)].sort().values]
    new_id = torch.empty_like(first).index_put_((used,), torch.arange(len(used)))
    ids = torch.from_numpy(new_id.numpy().take(code.numpy()))
    return ids, Vocabulary([texts[i] for i in used.tolist()], kind)


def _arity_of_relations(table: FactTable, relations: Vocabulary, sources: Sequence[Rows]) -> Tensor:
    if shared := common_arity(table.arity):
        return torch.full((len(relations),), shared)
    first_fact = first_occurrences(table.relation, len(relations))
    arity = table.arity[first_fact]
    differing = (table.arity != arity[table.relation]).nonzero()
    if len(differing):
        fact = int(differing[0])
        relation = int(table.relation[fact])
        raise InputError(
            f"{_where(fact, sources)}: the relation {quote(relations[relation])} has arity "
            f"{int(table.arity[fact])} here, but arity {int(arity[relation])} at "
            f"{_where(int(first_fact[relation]), sources)}. Correct the row, or give each arity "
            "its own relation name."
        )
    return arity


def _where(fact: int, sources: Sequence[Rows]) -> str:
    for rows in sources:
        if fact < len(rows):
            break
        fact -= len(rows)
    return rows.where(fact)
