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
        """Withhold some facts at random, to test a model on.

        No entity or relation loses its last fact while another fact can be withheld instead. Where
        a relation is stored both ways, a fact and its mirror go together and count as one.

        Args:
            fraction: The share of the facts to withhold, from 0 to 1.
            seed: The same seed gives the same split.

        Returns:
            The facts kept, and the facts withheld. Both graphs have all names and features.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts([f"knows(ada, p{i})" for i in range(10)])
            >>> train, test = graph.split(0.2)
            >>> train.num_facts, test.num_facts
            (8, 2)
        """
        withheld = choose_withheld(self.table, self.num_nodes, fraction, seed)
        withheld = withheld.to(self.fact_type.device)
        return self.with_table(self.table[~withheld]), self.with_table(self.table[withheld])

    def with_table(self, table: FactTable) -> Self:
        """Replace the facts, and keep the names and features.

        Args:
            table: Distinct facts in this graph's ids, such as a part of its `table`.

        Returns:
            A new graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["knows(ada, bob)", "knows(bob, cy)"])
            >>> graph.with_table(graph.table[:1])
            KnowledgeGraph(facts=1, entities=3, relations=1)
        """
        return self.from_ids(table, self.entities, self.relations, self.arity, self.x)

    def with_entities(self, names: Iterable[str]) -> Self:
        """Add entities that have no facts. If the graph has features, theirs are zero.

        Args:
            names: Their names. Those that the graph has already are ignored.

        Returns:
            A new graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> list(graph.with_entities(["ada", "bob"]).entities)
            ['ada', 'london', 'bob']
        """
        entities, x = self.entities.extended(names), self.x
        if x is not None:
            x = torch.cat([x, x.new_zeros(len(entities) - len(x), x.size(1))])
        return self.from_ids(self.table, entities, self.relations, self.arity, x)

    def with_labels(
        self, mapping: Mapping[str, str] | None = None, relations: Mapping[str, str] | None = None
    ) -> Self:
        """Add labels, the readable texts that results show for names such as ids.

        An empty label removes one. Names that the graph lacks are ignored.

        Args:
            mapping: A label by entity name. A key that names a relation and no entity labels that
                relation.
            relations: A label by relation name.

        Returns:
            A new graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> graph.with_labels({"ada": "Ada Lovelace"}).labels["ada"]
            'Ada Lovelace'
        """
        names = labels.with_labels(self.entities, self.relations, mapping, relations)
        return self.from_ids(self.table, *names, self.arity, self.x)

    def with_types(self, mapping: Mapping[str, str]) -> Self:
        """Add entities' types. Predictions then leave out a type that never fills the asked role.

        Args:
            mapping: A type by entity name. An empty type removes one, and unknown names are
                ignored.

        Returns:
            A new graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> graph.with_types({"ada": "person", "london": "city"}).types["london"]
            'city'
        """
        entities = labels.with_types(self.entities, mapping)
        return self.from_ids(self.table, entities, self.relations, self.arity, self.x)

    def with_labels_of(self, other: GraphData) -> Self:
        """Copy labels and types from another graph, for the names that have none here.

        Args:
            other: The graph that has them.

        Returns:
            A new graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> graph.with_labels_of(graph.with_labels({"ada": "Ada Lovelace"})).labels["ada"]
            'Ada Lovelace'
        """
        entities = self.entities.described_like(_checked(other).entities)
        relations = self.relations.described_like(other.relations)
        return self.from_ids(self.table, entities, relations, self.arity, self.x)

    def with_features(self, mapping: Mapping[str, Any]) -> Self:
        """Give each entity a vector of features.

        Args:
            mapping: A vector by entity name, all of one length. An entity that it lacks gets zeros,
                with a warning. Names that the graph lacks are ignored.

        Returns:
            A new graph, whose `x` is `[entities, features]`.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> graph.with_features({"ada": [1, 0], "london": [0, 1]}).x
            tensor([[1., 0.],
                    [0., 1.]])
        """
        return self._with_x(features.feature_matrix(self.entities, mapping))

    def with_text(
        self, mapping: Mapping[str, str], model: str | TextEncoder = DEFAULT_TEXT_MODEL
    ) -> Self:
        """Give each entity features that encode its description.

        Args:
            mapping: A description by entity name. An entity without one is encoded by its name.
            model: A sentence-transformers model's name, which needs the extra `text`; or any object
                with `.encode(texts)`.

        Returns:
            A new graph, whose `x` is `[entities, features]`.

        Example:
            >>> class Length:
            ...     def encode(self, texts):
            ...         return [[len(text)] for text in texts]
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> graph.with_text({"ada": "A mathematician"}, model=Length()).x.tolist()
            [[15.0], [6.0]]
        """
        return self._with_x(features.text_matrix(self.entities, mapping, model))

    def with_relations_of(self, other: GraphData) -> Self:
        """Number the relations as another graph does, so that weights by relation fit both.

        Args:
            other: The graph whose relations come first. Those that it lacks follow them.

        Returns:
            A new graph with the same facts.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> other = rk.KnowledgeGraph.from_facts(["knows(bob, cy)"])
            >>> list(graph.with_relations_of(other).relations)
            ['knows', 'born_in']
        """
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

        Returns:
            A new graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, ldn)", "born_in(ada, london)"])
            >>> graph.rename({"ldn": "london"}).facts()
            [Fact('born_in', 'ada', 'london')]
        """
        return self._renamed(*renaming.new_names(self.numbered, mapping, relations))

    def lookalikes(self) -> pd.DataFrame:
        """Find names that differ only in case, spacing or punctuation.

        Returns:
            The columns `name` and `same_as`, which is the spelling that most facts use. Check the
            table, and then give it to `rename`.

        Example:
            >>> facts = ["binds(IL-6, a)", "binds(IL-6, b)", "binds(IL6, c)"]
            >>> rk.KnowledgeGraph.from_facts(facts).lookalikes()
              name same_as
            0  IL6    IL-6
        """
        import pandas as pd

        return pd.DataFrame(lookalikes.lookalikes(self.numbered), columns=["name", "same_as"])

    def resolve[Graph: EditableGraph](self, other: Graph) -> Graph:
        """Turn this graph's labels into its names, in the facts of another graph.

        Args:
            other: A graph that may have labels in place of names.

        Returns:
            The other graph, with the names.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["knows(Q1, Q2)"]).with_labels({"Q1": "Ada"})
            >>> graph.resolve(rk.KnowledgeGraph.from_facts(["knows(Q2, Ada)"])).facts()
            [Fact('knows', 'Q2', 'Q1')]
        """
        names = self._names_for_labels(other)
        return other._renamed(*names) if any(names) else other

    def encode(self, other: GraphData, skip_unknown: bool = False) -> FactTable:
        """Give another graph's facts in this graph's ids.

        Args:
            other: Its entities and relations are matched by name, or else by label.
            skip_unknown: True to leave out a fact with an unknown name. Otherwise it raises
                `UnknownNameError`.

        Returns:
            The facts, as `with_table` takes them.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["knows(ada, bob)", "knows(bob, cy)"])
            >>> graph.encode(rk.KnowledgeGraph.from_facts(["knows(cy, ada)"])).member
            tensor([2, 0])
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
