"""Facts to and from PyKEEN's `TriplesFactory`."""

from collections.abc import Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.extras import needs_extra
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import NumberedFacts, without_duplicates
from refactor_kg.facts.validation import as_ids
from refactor_kg.facts.vocabulary import Vocabulary
from refactor_kg.graph.interchange.pyg import edge_table, id_count

if TYPE_CHECKING:
    from pykeen.triples import TriplesFactory


def facts_in_factory(factory: Any) -> NumberedFacts:
    if not hasattr(factory, "mapped_triples"):
        raise InputError(
            f"Expected a PyKEEN TriplesFactory, such as dataset.training, not {quote(factory)}."
        )
    head, relation, tail = (as_ids(ids, "mapped_triples") for ids in factory.mapped_triples.T)
    entity_ids = getattr(factory, "entity_to_id", None) or _numbers(factory.num_entities)
    # With inverse triples, `to_core_triples_factory` doubles even `real_num_relations`.
    num_relations = id_count(relation) if factory.create_inverse_triples else factory.num_relations
    relation_ids = getattr(factory, "relation_to_id", None) or _numbers(num_relations)
    (head, tail), entities = _without_gaps(torch.stack([head, tail]), entity_ids, "entity")
    relation, relations = _without_gaps(relation, relation_ids, "relation")
    table = without_duplicates(edge_table(head, relation, tail))
    return NumberedFacts(table, entities, relations, torch.full((len(relations),), 2))


def to_factory(
    triples: Tensor, entities: Vocabulary, relations: Vocabulary, create_inverse_triples: bool
) -> TriplesFactory:
    with needs_extra("bench", "pykeen", "to_pykeen"):
        from pykeen.triples import TriplesFactory

    ids = (dict(zip(names, count())) for names in (entities, relations))
    return TriplesFactory(triples.cpu(), *ids, create_inverse_triples=create_inverse_triples)


def _numbers(num_ids: int) -> dict[str, int]:
    return {str(i): i for i in range(num_ids)}


def _without_gaps(ids: Tensor, id_of: Mapping[str, int], kind: str) -> tuple[Tensor, Vocabulary]:
    """PyKEEN's ids may skip numbers, and ours don't."""
    labels = sorted(id_of, key=id_of.__getitem__)
    labelled = torch.tensor([id_of[label] for label in labels], dtype=torch.long)
    if not torch.isin(ids, labelled).all():
        raise InputError(f"The factory's triples have {kind} ids that have no label.")
    return torch.searchsorted(labelled, ids), Vocabulary(labels, kind)
