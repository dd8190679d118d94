"""New graphs from old ones."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact import FactLike
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import without_duplicates
from refactor_kg.facts.splitting import choose_withheld
from refactor_kg.graph import alignment, features, labels, lookalikes, renaming
from refactor_kg.graph.features import DEFAULT_TEXT_MODEL, TextEncoder
from refactor_kg.graph.graph_data import GraphData

if TYPE_CHECKING:
    import pandas as pd


class EditableGraph(GraphData):
    """The methods of `KnowledgeGraph` that derive one graph from another."""

    def split(self, fraction: float, seed: int = 0) -> tuple[Self, Self]:
        """The facts kept, and the `fraction` withheld. Both graphs have all names and `x`.

        No entity or relation loses its last fact while another fact can be withheld instead.
        Where a relation is stored both ways, a fact and its mirror go together and count as one.
        """
        withheld = choose_withheld(self.table, self.num_nodes, fraction, seed)
        withheld = withheld.to(self.fact_type.device)
        return self.with_table(self.table[~withheld]), self.with_table(self.table[withheld])

    def with_table(self, table: FactTable) -> Self:
        """The same names and features, with other facts."""
        return self.from_ids(table, self.entities, self.relations, self.arity, self.x)

    def with_entities(self, names: Iterable[str]) -> Self:
        """With the new ones among these names as isolated entities, whose features are zero."""
        entities, x = self.entities.extended(names), self.x
        if x is not None:
            x = torch.cat([x, x.new_zeros(len(entities) - len(x), x.size(1))])
        return self.from_ids(self.table, entities, self.relations, self.arity, x)

    def with_labels(
        self, mapping: Mapping[str, str] | None = None, relations: Mapping[str, str] | None = None
    ) -> Self:
        """With these labels too, by name. An empty label removes one; unknown names are ignored.

        A key of `mapping` that names a relation and no entity labels that relation.
        """
        names = labels.with_labels(self.entities, self.relations, mapping, relations)
        return self.from_ids(self.table, *names, self.arity, self.x)

    def with_types(self, mapping: Mapping[str, str]) -> Self:
        """With a type for each of these entities, as `with_labels` gives labels."""
        entities = labels.with_types(self.entities, mapping)
        return self.from_ids(self.table, entities, self.relations, self.arity, self.x)

    def with_labels_of(self, other: GraphData) -> Self:
        """With the other graph's labels and types, for those of its names that have none."""
        entities = self.entities.described_like(_checked(other).entities)
        relations = self.relations.described_like(other.relations)
        return self.from_ids(self.table, entities, relations, self.arity, self.x)

    def with_features(self, mapping: Mapping[str, Any]) -> Self:
        """With `x` from a vector for each entity name. Names that the graph lacks are ignored."""
        return self._with_x(features.feature_matrix(self.entities, mapping))

    def with_text(
        self, mapping: Mapping[str, str], model: str | TextEncoder = DEFAULT_TEXT_MODEL
    ) -> Self:
        """With `x` from each entity's description, or from its name if it has none.

        `model` is a sentence-transformers model's name, or any object with `.encode(texts)`.
        """
        return self._with_x(features.text_matrix(self.entities, mapping, model))

    def with_relations_of(self, other: GraphData) -> Self:
        """The same facts, with the other graph's relation ids and then this one's new relations."""
        facts = alignment.in_relations_of(_checked(other).numbered, self.numbered)
        relations = facts.relations.described({**facts.relations.labels, **self.relations.labels})
        return self.from_ids(*facts._replace(relations=relations), self.x)

    def rename(
        self,
        mapping: Mapping[str, str] | pd.DataFrame | None = None,
        relations: Mapping[str, str] | None = None,
    ) -> Self:
        """With new names for entities or relations. Those that then share a name are merged.

        Args:
            mapping: From old names to new ones, or the table that `lookalikes` gives. A name of
                both an entity and a relation renames the relation only to merge it with another.
            relations: The same for relations alone.
        """
        return self._renamed(*renaming.new_names(self.numbered, mapping, relations))

    def lookalikes(self) -> pd.DataFrame:
        """`name, same_as`: spellings that differ in case, spacing or punctuation, for `rename`.

        `same_as` is the spelling that most facts use.
        """
        import pandas as pd

        return pd.DataFrame(lookalikes.lookalikes(self.numbered), columns=["name", "same_as"])

    def resolve[Graph: EditableGraph](self, other: Graph) -> Graph:
        """The other graph, with this one's names wherever it uses this one's labels."""
        names = self._names_for_labels(other)
        return other._renamed(*names) if any(names) else other

    def encode(self, other: GraphData, skip_unknown: bool = False) -> FactTable:
        """The other graph's facts in this graph's ids, matched by name or else by label.

        A fact with an unknown name raises `UnknownNameError`, or is left out on request.
        """
        facts = _checked(other).numbered
        if any(names := self._names_for_labels(other)):
            facts = renaming.renamed(facts, None, *names)[0]
        table = alignment.in_ids_of(self.numbered, facts, skip_unknown)
        return table.to(self.fact_type.device)

    def __add__(self, other: EditableGraph | list[FactLike]) -> Self:
        """The facts of both. This graph keeps its ids, and the other's new names follow."""
        other = self.resolve(other if isinstance(other, EditableGraph) else self.from_facts(other))
        facts, new_id = alignment.union(self.numbered, other.numbered)
        x = features.merged_features(self.x, other.x, new_id, len(facts.entities))
        return self.from_ids(*facts, x)

    def __sub__(self, other: GraphData | list[FactLike]) -> Self:
        """Without these facts. All names and ids stay, and facts that it lacks are ignored."""
        if not isinstance(other, GraphData):
            other = self.from_facts(other)
        unwanted = AnswerIndex(self.encode(other, skip_unknown=True).to("cpu"))
        is_kept = ~unwanted.contains(self.table.to("cpu"))
        return self.with_table(self.table[is_kept.to(self.fact_type.device)])

    def _names_for_labels(self, other: GraphData) -> tuple[renaming.NewNames, renaming.NewNames]:
        return (
            renaming.names_for_labels(self.entities, _checked(other).entities),
            renaming.names_for_labels(self.relations, other.relations),
        )

    def _renamed(self, entities: renaming.NewNames, relations: renaming.NewNames) -> Self:
        facts, x = renaming.renamed(self.numbered, self.x, entities, relations)
        table = without_duplicates(facts.table.to("cpu")).to(self.fact_type.device)
        return self.from_ids(*facts._replace(table=table), x)

    def _with_x(self, x: Tensor) -> Self:
        return self.from_ids(self.table, self.entities, self.relations, self.arity, x)


def _checked(value: object) -> GraphData:
    if not isinstance(value, GraphData):
        raise InputError(f"Expected a KnowledgeGraph, not {quote(value)}.")
    return value
