"""The tensors and names that a graph consists of."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data

from refactor_kg.errors import InputError
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact import Fact, FactLike, fact_names
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import NumberedFacts, number_facts
from refactor_kg.facts.rows import Rows
from refactor_kg.facts.validation import check_features, check_ids
from refactor_kg.facts.vocabulary import UNKNOWN, Vocabulary
from refactor_kg.graph.named_facts import named_facts
from refactor_kg.tables.facts import numbered_facts


class GraphData(Data):
    """What `KnowledgeGraph` holds, and how to look at it."""

    entities: Vocabulary
    relations: Vocabulary
    arity: Tensor  # [relations]

    def __init__(self, x: Tensor | None = None, **attributes: Any) -> None:
        if not isinstance(x, Tensor | None):
            raise InputError("To build a graph from facts, use KnowledgeGraph.from_facts(facts).")
        super().__init__(x=x, **attributes)

    @classmethod
    def from_ids(
        cls,
        table: FactTable,
        entities: Vocabulary,
        relations: Vocabulary,
        arity: Tensor,
        x: Tensor | None = None,
    ) -> Self:
        """Build a graph from facts that are numbered already. Ranges and arities are checked.

        Args:
            table: Distinct facts, as ids.
            entities: The entities' names, by id.
            relations: The relations' names, by id.
            arity: `[relations]`. The number of entities in each relation's facts.
            x: `[entities, features]`, if there are features.

        Returns:
            The graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> rk.KnowledgeGraph.from_ids(*graph.numbered, x=torch.zeros(2, 8))
            KnowledgeGraph(facts=1, entities=2, relations=1, features=8)
        """
        check_ids(table, len(entities), len(relations), arity)
        if x is not None:
            check_features(x, len(entities))
        device = table.member.device
        return cls(
            x=None if x is None else x.to(device),
            fact_type=table.relation,
            fact_ptr=table.ptr,
            fact_member=table.member,
            arity=arity.to(device),
            entities=entities,
            relations=relations,
            num_nodes=len(entities),
        )

    @classmethod
    def from_facts(cls, facts: Iterable[FactLike], entities: Iterable[str] = ()) -> Self:
        """Build a graph from a list of facts. A repeated fact counts once.

        Args:
            facts: Each is a `Fact`, its text, or a `(head, relation, tail)` tuple.
            entities: The names of further entities, which have no facts.

        Returns:
            The graph.

        Example:
            >>> rk.KnowledgeGraph.from_facts([("ada", "knows", "bob"), "degree(ada, ucl, maths)"])
            KnowledgeGraph(facts=2, entities=4, relations=2)
        """
        if hasattr(facts, "columns"):
            raise InputError("For a DataFrame, use KnowledgeGraph.from_pandas.")
        if isinstance(facts, str | Data) or not isinstance(facts, Iterable):
            raise InputError(f"Expected a list of facts, not {quote(facts)}.")
        rows = Rows.collect(numbered_facts(enumerate(facts, 1), "fact"), "fact")
        return cls.from_ids(*number_facts([rows])).with_entities(entities)

    @property
    def table(self) -> FactTable:
        """The facts as ids. A mask or a slice picks some of them, for `with_table`."""
        return FactTable(self.fact_type, self.fact_ptr, self.fact_member)

    @property
    def numbered(self) -> NumberedFacts:
        """The facts' ids and their names, as `from_ids` takes them."""
        return NumberedFacts(self.table, self.entities, self.relations, self.arity)

    @property
    def num_facts(self) -> int:
        """The number of distinct facts."""
        return len(self.fact_type)

    @property
    def labels(self) -> Mapping[str, str]:
        """The label of each entity that has one, by name."""
        return MappingProxyType(self.entities.labels)

    @property
    def relation_labels(self) -> Mapping[str, str]:
        """The label of each relation that has one, by name."""
        return MappingProxyType(self.relations.labels)

    @property
    def types(self) -> Mapping[str, str]:
        """The type of each entity that has one, by name."""
        return MappingProxyType(self.entities.types)

    def facts(self) -> list[Fact]:
        """List the facts by name.

        Returns:
            A `Fact` for each, in the graph's order.

        Example:
            >>> rk.KnowledgeGraph.from_facts([("ada", "born_in", "london")]).facts()
            [Fact('born_in', 'ada', 'london')]
        """
        return named_facts(self.numbered)

    def triples(self, purpose: str = "A table of triples") -> Tensor:
        """Give the facts as ids. It is an error if some fact doesn't have two entities.

        Args:
            purpose: What needs the triples, for that error's message.

        Returns:
            `[facts, 3]`: the ids of head, relation and tail.

        Example:
            >>> rk.KnowledgeGraph.from_facts(["knows(ada, bob)", "knows(bob, cy)"]).triples()
            tensor([[0, 0, 1],
                    [1, 0, 2]])
        """
        others = self.fact_type[self.table.arity != 2]
        if len(others):
            raise InputError(
                f"{purpose} holds only facts of two entities, but the relation "
                f"{quote(self.relations[int(others[0])])} has {int(self.arity[others[0]])}."
            )
        return torch.stack([self.fact_member[0::2], self.fact_type, self.fact_member[1::2]], 1)

    def __contains__(self, item: object) -> bool:
        # PyG asks for attributes in the same way: "edge_index" in data.
        if isinstance(item, str) and "(" not in item:
            return super().__contains__(item)
        name, *entities = fact_names(item)  # type: ignore[arg-type]
        relation = self.relations.ids([self.relations.name_for(name)])
        member = self.entities.ids(map(self.entities.name_for, entities))
        if relation == UNKNOWN or UNKNOWN in member or self.arity[int(relation)] != len(member):
            return False
        return bool(self._answers().contains(FactTable.from_rows(relation, member[None])))

    def __repr__(self) -> str:
        if "fact_type" not in self:
            return super().__repr__()
        width = "" if self.x is None else f", features={self.x.size(1)}"
        return (
            f"KnowledgeGraph(facts={self.num_facts}, entities={len(self.entities)}, "
            f"relations={len(self.relations)}{width})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_indexed"}

    def _answers(self) -> AnswerIndex:
        """Built on first use, and kept out of the attributes that PyG lists and moves."""
        member, index = self.__dict__.get("_indexed", (None, None))
        if member is not self.fact_member:
            index = AnswerIndex(self.table.to("cpu"))
            self.__dict__["_indexed"] = self.fact_member, index
        return index
