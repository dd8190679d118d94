"""Facts with their names: the graph that every task takes."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from refactor_kg.errors import InputError
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact import Fact, FactLike, fact_names
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import NumberedFacts, number_facts
from refactor_kg.facts.rows import Rows
from refactor_kg.facts.splitting import choose_withheld
from refactor_kg.facts.validation import check_features, check_ids
from refactor_kg.facts.vocabulary import UNKNOWN, Vocabulary
from refactor_kg.graph import alignment, features, labels
from refactor_kg.graph.features import DEFAULT_TEXT_MODEL, TextEncoder
from refactor_kg.graph.interchange import hetero, pyg
from refactor_kg.graph.interchange import pykeen as triples_factory
from refactor_kg.graph.named_facts import named_columns, named_facts
from refactor_kg.tables.header import Layout

if TYPE_CHECKING:
    # These are imported on first use, to keep start-up short.
    import networkx as nx
    import pandas as pd
    from pykeen.triples import CoreTriplesFactory, TriplesFactory


class KnowledgeGraph(Data):
    """Distinct facts of any arity over named entities and relations, with optional features `x`.

    Build one with `read_facts` or a `from_*` method. The `with_*` methods return new graphs.
    """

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
    ) -> KnowledgeGraph:
        """From distinct facts that are numbered already. Ranges and arities are checked."""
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
    def from_facts(cls, facts: Iterable[FactLike], entities: Iterable[str] = ()) -> KnowledgeGraph:
        """From `Fact`s, their text, or triples. `entities` adds ones that have no facts."""
        if hasattr(facts, "columns"):
            raise InputError("For a DataFrame, use KnowledgeGraph.from_pandas.")
        if isinstance(facts, str | Data) or not isinstance(facts, Iterable):
            raise InputError(f"Expected a list of facts, not {quote(facts)}.")
        rows = Rows.collect(enumerate(map(fact_names, facts), 1), "fact")
        return cls.from_ids(*number_facts([rows])).with_entities(entities)

    @classmethod
    def from_pandas(
        cls,
        frame: pd.DataFrame,
        layout: str = "triples",
        columns: Sequence[str] | Sequence[int] | None = None,
        entities: Iterable[str] = (),
    ) -> KnowledgeGraph:
        """From a fact in each row. `layout` and `columns` are those of `read_facts`."""
        from refactor_kg.tables.frames import facts_in_frame

        rows = facts_in_frame(frame, Layout.of(layout, columns))
        return cls.from_ids(*number_facts([rows])).with_entities(entities)

    @classmethod
    def from_table(
        cls,
        frame: pd.DataFrame,
        key: Hashable,
        measurements: Collection[Hashable] | None = None,
        bins: int = 5,
    ) -> KnowledgeGraph:
        """From an entity in each row: a filled cell is the fact `column(key, cell)`.

        Columns of `measurements` (by default, of numbers or dates) are cut into at most `bins`
        quantiles, each an entity such as "age: 18 to 25".
        """
        from refactor_kg.tables.wide_table import facts_in_wide_table

        rows, keys = facts_in_wide_table(frame, key, measurements, bins)
        return cls.from_ids(*number_facts([rows])).with_entities(keys)

    @classmethod
    def from_networkx(cls, graph: nx.Graph, relation: Hashable = "relation") -> KnowledgeGraph:
        """From a fact for each edge, in both directions if it is undirected.

        `relation` is the edges' attribute that names their relation, or None if all are alike.
        The nodes' attribute `x` gives features.
        """
        from refactor_kg.graph.interchange.networkx import facts_in_network

        facts, vectors = facts_in_network(graph, relation)
        result = cls.from_ids(*facts)
        return result.with_features(vectors) if vectors else result

    @classmethod
    def from_pyg(
        cls,
        data: Data | HeteroData,
        entities: Iterable[str] | Mapping[str, Iterable[str]] | None = None,
        relations: Iterable[str] | Mapping[tuple[str, str, str], str] | None = None,
        mask: str | None = None,
    ) -> KnowledgeGraph:
        """From `edge_index` and `edge_type`, the hyperedge tensors, or a `HeteroData`.

        Args:
            entities: The nodes' names by id; for `HeteroData`, such a list by node type. By
                default they are those that `to_pyg` left, or numbers: "7", or "paper:7".
            relations: The names by `edge_type`; for `HeteroData`, a name by edge type.
            mask: Read the edges that this attribute marks, such as "test_mask". By default,
                those that `train_mask`, `val_mask` and `test_mask` leave for training.
        """
        if isinstance(data, HeteroData):
            facts, x = hetero.facts_in_hetero_data(data, entities, relations, mask)
        else:
            facts, x = pyg.facts_in_data(data, entities, relations, mask)
        return cls.from_ids(*facts, x)

    @classmethod
    def from_pykeen(cls, factory: CoreTriplesFactory) -> KnowledgeGraph:
        """From a `TriplesFactory`, with its labels in its order and without inverse triples."""
        return cls.from_ids(*triples_factory.facts_in_factory(factory))

    @property
    def table(self) -> FactTable:
        return FactTable(self.fact_type, self.fact_ptr, self.fact_member)

    @property
    def numbered(self) -> NumberedFacts:
        """The facts' ids and their names, as `from_ids` takes them."""
        return NumberedFacts(self.table, self.entities, self.relations, self.arity)

    @property
    def num_facts(self) -> int:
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
        return named_facts(self.numbered)

    def to_pandas(self) -> pd.DataFrame:
        """Columns `head, relation, tail`; or, for other arities, `relation, entity_1, …`."""
        import pandas as pd

        return pd.DataFrame(named_columns(self.numbered, lambda names: pd.Series(names).array))

    def to_pyg(self) -> Data:
        """`edge_index` and `edge_type`; or, unless all relations are binary, `hyperedge_index`
        (`[2, slots]`: node and hyperedge, in position order) and `hyperedge_type`.

        `names` and `entity_id` let `from_pyg` name the nodes again, also in a subgraph.
        """
        return pyg.to_pyg(self.table, pyg.Names(self.entities, self.relations, self.arity), self.x)

    def to_networkx(self) -> nx.MultiDiGraph:
        """A node for each entity, and an edge with a `relation` for each binary fact.

        Any other fact is a node, the `Fact` itself, with an edge to the entity at each `position`.
        """
        from refactor_kg.graph.interchange.networkx import to_network

        return to_network(self.facts(), self.entities, self.x)

    def to_pykeen(
        self, ids_of: KnowledgeGraph | None = None, create_inverse_triples: bool = False
    ) -> TriplesFactory:
        """A `TriplesFactory`. PyKEEN matches by id, so test facts need `ids_of=train`."""
        if not isinstance(ids_of, KnowledgeGraph | None):
            raise InputError(f"ids_of must be a KnowledgeGraph, not {quote(ids_of)}.")
        graph = self if ids_of is None else ids_of.with_table(ids_of.encode(self))
        return triples_factory.to_factory(
            graph.triples("PyKEEN"), graph.entities, graph.relations, create_inverse_triples
        )

    def triples(self, purpose: str = "A table of triples") -> Tensor:
        """`[facts, 3]`: the ids of head, relation and tail. `purpose` is for the error message."""
        others = self.fact_type[self.table.arity != 2]
        if len(others):
            raise InputError(
                f"{purpose} holds only facts of two entities, but the relation "
                f"{quote(self.relations[int(others[0])])} has {int(self.arity[others[0]])}."
            )
        return torch.stack([self.fact_member[0::2], self.fact_type, self.fact_member[1::2]], 1)

    def split(self, fraction: float, seed: int = 0) -> tuple[KnowledgeGraph, KnowledgeGraph]:
        """The facts kept, and the `fraction` withheld. Both graphs have all names and `x`.

        No entity or relation loses its last fact while another fact can be withheld instead.
        Where a relation is stored both ways, a fact and its mirror go together and count as one.
        """
        withheld = choose_withheld(self.table, self.num_nodes, fraction, seed)
        withheld = withheld.to(self.fact_type.device)
        return self.with_table(self.table[~withheld]), self.with_table(self.table[withheld])

    def with_table(self, table: FactTable) -> KnowledgeGraph:
        """The same names and features, with other facts."""
        return self.from_ids(table, self.entities, self.relations, self.arity, self.x)

    def with_entities(self, names: Iterable[str]) -> KnowledgeGraph:
        """With the new ones among these names as isolated entities, whose features are zero."""
        entities, x = self.entities.extended(names), self.x
        if x is not None:
            x = torch.cat([x, x.new_zeros(len(entities) - len(x), x.size(1))])
        return self.from_ids(self.table, entities, self.relations, self.arity, x)

    def with_labels(
        self, mapping: Mapping[str, str] | None = None, relations: Mapping[str, str] | None = None
    ) -> KnowledgeGraph:
        """With these labels too, by name. An empty label removes one; unknown names are ignored.

        A key of `mapping` that names a relation and no entity labels that relation.
        """
        names = labels.with_labels(self.entities, self.relations, mapping, relations)
        return self.from_ids(self.table, *names, self.arity, self.x)

    def with_types(self, mapping: Mapping[str, str]) -> KnowledgeGraph:
        """With a type for each of these entities, as `with_labels` gives labels."""
        entities = labels.with_types(self.entities, mapping)
        return self.from_ids(self.table, entities, self.relations, self.arity, self.x)

    def with_features(self, mapping: Mapping[str, Any]) -> KnowledgeGraph:
        """With `x` from a vector for each entity name. Names that the graph lacks are ignored."""
        return self._with_x(features.feature_matrix(self.entities, mapping))

    def with_text(
        self, mapping: Mapping[str, str], model: str | TextEncoder = DEFAULT_TEXT_MODEL
    ) -> KnowledgeGraph:
        """With `x` from each entity's description, or from its name if it has none.

        `model` is a sentence-transformers model's name, or any object with `.encode(texts)`.
        """
        return self._with_x(features.text_matrix(self.entities, mapping, model))

    def with_relations_of(self, other: KnowledgeGraph) -> KnowledgeGraph:
        """The same facts, with the other graph's relation ids and then this one's new relations."""
        facts = alignment.in_relations_of(_checked(other).numbered, self.numbered)
        return self.from_ids(*facts, self.x)

    def encode(self, other: KnowledgeGraph, skip_unknown: bool = False) -> FactTable:
        """The other graph's facts in this graph's ids, matched by name.

        A fact with an unknown name raises `UnknownNameError`, or is left out on request.
        """
        table = alignment.in_ids_of(self.numbered, _checked(other).numbered, skip_unknown)
        return table.to(self.fact_type.device)

    def __add__(self, other: KnowledgeGraph | list[FactLike]) -> KnowledgeGraph:
        """The facts of both. This graph keeps its ids, and the other's new names follow."""
        if not isinstance(other, KnowledgeGraph):
            other = self.from_facts(other)
        facts, new_id = alignment.union(self.numbered, other.numbered)
        x = features.merged_features(self.x, other.x, new_id, len(facts.entities))
        return self.from_ids(*facts, x)

    def __contains__(self, item: object) -> bool:
        # PyG asks for attributes in the same way: "edge_index" in data.
        if isinstance(item, str) and "(" not in item:
            return super().__contains__(item)
        name, *entities = fact_names(item)  # type: ignore[arg-type]
        relation, member = self.relations.ids([name]), self.entities.ids(entities)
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

    def _with_x(self, x: Tensor) -> KnowledgeGraph:
        return self.from_ids(self.table, self.entities, self.relations, self.arity, x)


def _checked(value: object) -> KnowledgeGraph:
    if not isinstance(value, KnowledgeGraph):
        raise InputError(f"Expected a KnowledgeGraph, not {quote(value)}.")
    return value
