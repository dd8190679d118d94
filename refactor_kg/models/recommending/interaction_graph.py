"""Users, items and the graph about the items, as one graph."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import as_names, quote, warn_of_lookalikes
from refactor_kg.facts.numbering import renumber, without_duplicates
from refactor_kg.facts.vocabulary import Vocabulary
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.graph.renaming import names_for_labels, renamed_vocabulary
from refactor_kg.io.interactions.checks import check_header, check_sides, warn_of_unknown_items
from refactor_kg.io.interactions.reading import Interactions

HAS = 0  # The relation from a user to an item.
_USER, _OTHER = "u:", "g:"  # Before each name, so that a user and an entity may share one.
_COMMON = 0.05  # The share of the known items that fill a common role.


class InteractionGraph(KnowledgeGraph):
    """Its entities are the items, then the other entities, and from `first_user` on the users."""

    num_items: int
    first_user: int

    @classmethod
    def of(cls, joined: KnowledgeGraph, num_items: int, first_user: int) -> InteractionGraph:
        graph = cls.from_ids(joined.table, joined.entities, joined.relations, joined.arity)
        assert isinstance(graph, InteractionGraph)
        graph.num_items, graph.first_user = num_items, first_user
        return graph

    @classmethod
    def join(
        cls, interactions: Interactions, graph: KnowledgeGraph, items: Iterable[str] | None
    ) -> InteractionGraph:
        """`items` lists those without interactions. By default the graph's roles tell them."""
        rows = interactions.rows
        user, users = renumber(rows.column(0), rows.texts, "user")
        item, taken = renumber(rows.column(1), rows.texts, "item")
        taken, new_id = renamed_vocabulary(taken, names_for_labels(graph.entities, taken))
        item = new_id[item]
        if items is not None:
            items = list(map(graph.entities.name_for, as_names(items)))
        _check_triples(graph)
        if graph.num_facts:
            check_sides(interactions, users, taken, graph.entities)
        check_header(interactions, (graph.entities.ids(taken) >= 0)[item])
        catalogue = taken.extended(_like_items(graph, taken) if items is None else items)
        things = catalogue.extended(graph.entities)
        if graph.num_facts and items is not None:
            warn_of_unknown_items(catalogue, taken, graph.entities)
        warn_of_lookalikes(users, "user")
        has_facts = things.ids(graph.entities)
        warn_of_lookalikes(things if len(things) > len(has_facts) else (), "item")
        pairs = torch.stack([user + len(things), item], 1)
        owned = without_duplicates(FactTable.from_rows(torch.full_like(user, HAS), pairs))
        facts = FactTable(graph.fact_type + 1, graph.fact_ptr, has_facts[graph.fact_member])
        entities = [*(_OTHER + name for name in things), *(_USER + name for name in users)]
        relations = [_USER + "has", *(_OTHER + name for name in graph.relations)]
        names = Vocabulary(entities, "entity"), Vocabulary(relations, "relation")
        arity = torch.full((len(relations),), 2)
        joined = KnowledgeGraph.from_ids(FactTable.cat([owned, facts]), *names, arity)
        joined = joined.with_labels(_prefixed(graph.labels), _prefixed(graph.relation_labels))
        return cls.of(joined, len(catalogue), len(things))

    def entity_name(self, entity: int) -> str:
        return self.entities[entity][len(_OTHER) :]

    def relation_name(self, relation: int) -> str:
        return self.relations[relation][len(_OTHER) :]

    def names_between(self, start: int, stop: int, kind: str) -> Vocabulary:
        names, labels = list(map(self.entity_name, range(start, stop))), self.entities.labels
        found = zip(names, (labels.get(self.entities[i]) for i in range(start, stop)), strict=True)
        return Vocabulary(names, kind).described({name: label for name, label in found if label})

    def entity_label(self, entity: int) -> str:
        return self.entities.labels.get(self.entities[entity]) or self.entity_name(entity)

    def relation_label(self, relation: int) -> str:
        return self.relations.labels.get(self.relations[relation]) or self.relation_name(relation)


def _prefixed(labels: Mapping[str, str]) -> dict[str, str]:
    return {_OTHER + name: label for name, label in labels.items()}


def _check_triples(graph: KnowledgeGraph) -> None:
    if (wide := (graph.arity != 2).nonzero()).numel():
        raise InputError(
            f"A recommender takes only triples, but {quote(graph.relations[int(wide[0])])} has "
            f"{int(graph.arity[int(wide[0])])} entities per fact."
        )


def _like_items(graph: KnowledgeGraph, taken: Vocabulary) -> list[str]:
    """Entities of whose roles most are items' roles, of which known items fill at least half.

    One of them must be common among items, since a rare role's share may be a coincidence.
    """
    size, num_roles = len(graph.entities), max(1, 2 * len(graph.relations))
    role = 2 * graph.fact_type[:, None] + torch.arange(2)
    filled = (graph.fact_member * num_roles + role.flatten()).unique()
    entity, role = filled // num_roles, filled % num_roles
    is_item = taken.ids(graph.entities) >= 0
    is_item_role = _share(is_item[entity], role, num_roles) >= 0.5
    is_common = role[is_item[entity]].bincount(minlength=num_roles) >= _COMMON * is_item.sum()
    mostly = _share(is_item_role[role], entity, size) > 0.5
    commonly = _share((is_item_role & is_common)[role], entity, size) > 0
    return graph.entities.names((mostly & commonly).nonzero()[:, 0])


def _share(is_true: Tensor, group: Tensor, size: int) -> Tensor:
    return torch.zeros(size).scatter_reduce_(0, group, is_true.float(), "mean", include_self=False)
