"""Facts with their names: the graph that every task takes."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from torch_geometric.data import Data, HeteroData

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.facts.numbering import number_facts
from refactor_kg.graph.editing import EditableGraph
from refactor_kg.graph.interchange import hetero, pyg
from refactor_kg.graph.interchange import pykeen as triples_factory
from refactor_kg.graph.interchange.to_hetero import to_hetero
from refactor_kg.graph.named_facts import label_columns, named_columns
from refactor_kg.tables.descriptions import Descriptions
from refactor_kg.tables.fact_schema import FactSchema
from refactor_kg.tables.facts import facts_in
from refactor_kg.tables.schema import Options

if TYPE_CHECKING:
    # These are imported on first use, to keep start-up short.
    import networkx as nx
    import pandas as pd
    from pykeen.triples import CoreTriplesFactory, TriplesFactory


class KnowledgeGraph(EditableGraph):
    """Distinct facts of any arity over named entities and relations, with optional features `x`.

    Build one with `read_facts` or a `from_*` method. The `with_*` methods return new graphs.
    """

    @classmethod
    def from_pandas(
        cls,
        frame: pd.DataFrame,
        layout: str = "triples",
        columns: Sequence[str] | Sequence[int] | None = None,
        entities: Iterable[str] = (),
        skip_bad_rows: bool = False,
        truth: bool | None = True,
    ) -> KnowledgeGraph:
        """From a fact in each row. The columns and the other options are those of `read_facts`."""
        from refactor_kg.tables.frames import frame_table

        options, described = Options(skip_bad_rows=skip_bad_rows, truth=truth), Descriptions()
        parts = [facts_in(frame_table(frame, FactSchema.of(layout, columns), options))]
        graph = cls.from_ids(*number_facts(described.add_facts(parts, options.known)))
        graph = graph.with_entities(entities)
        described.add_listed_nodes(parts, graph.entities)
        return described.given_to(graph)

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
        The nodes' attribute `x` gives features, `label` labels and `type` types.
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
        """From `edge_index` and `edge_type`, the hyperedge tensors, or a typed `HeteroData`.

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

    def to_pandas(self) -> pd.DataFrame:
        """Columns `head, relation, tail`; or, for other arities, `relation, entity_1, …`.

        Labels and types follow, if the graph has any: `head_label`, `head_type` and so on.
        """
        import pandas as pd

        frame = pd.DataFrame(named_columns(self.numbered, lambda names: pd.Series(names).array))
        return frame.assign(
            **label_columns(self.numbered, {name: frame[name] for name in frame.columns})
        )

    def to_pyg(self) -> Data:
        """`edge_index` and `edge_type`; or, unless all relations are binary, `hyperedge_index`
        (`[2, slots]`: node and hyperedge, in position order) and `hyperedge_type`.

        `names` and `entity_id` let `from_pyg` name the nodes again, also in a subgraph.
        """
        return pyg.to_pyg(self.table, pyg.Names(self.entities, self.relations, self.arity), self.x)

    def to_hetero(self) -> HeteroData:
        """A node type for each type, and an edge type for each relation between two of them.

        Entities without a type are "entity". Each `entity_id` is the node's id in this graph.
        """
        names = pyg.Names(self.entities, self.relations, self.arity)
        return to_hetero(self.triples("A HeteroData"), names, self.x)

    def to_networkx(self) -> nx.MultiDiGraph:
        """A node for each entity, and an edge with a `relation` for each binary fact.

        Any other fact is a node, the `Fact` itself, with an edge to the entity at each `position`.
        """
        from refactor_kg.graph.interchange.networkx import to_network

        return to_network(self.numbered, self.x)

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
