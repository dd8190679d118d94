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
from refactor_kg.graph.labels import labelled
from refactor_kg.graph.named_facts import label_columns, named_columns
from refactor_kg.tables.fact_schema import FactSchema
from refactor_kg.tables.facts import facts_in
from refactor_kg.tables.labels_and_types import LabelsAndTypes
from refactor_kg.tables.schema import Options

if TYPE_CHECKING:
    # These are imported on first use, to keep start-up short.
    import networkx as nx
    import pandas as pd
    from pykeen.triples import CoreTriplesFactory, TriplesFactory


class KnowledgeGraph(EditableGraph):
    """Distinct facts of any arity over named entities and relations, with optional features `x`.

    Build one with `read_facts` or a `from_*` method. The `with_*` methods return new graphs. So do
    `+` and `-`, which take another graph or a list of facts. `in` looks a fact up.

    It is a PyG `Data`, and only PyG needs to call the constructor.

    Args:
        x: `[entities, features]`, if there are features.
        **attributes: The tensors and names that `from_ids` sets.

    Example:
        >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
        >>> graph + ["born_in(alan, london)"]
        KnowledgeGraph(facts=2, entities=3, relations=1)
        >>> "born_in(ada, london)" in graph, list(graph.entities)
        (True, ['ada', 'london'])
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
        na_values: Sequence[str] | None = None,
    ) -> KnowledgeGraph:
        """Build a graph from a DataFrame with a fact in each row.

        Args:
            frame: The table.
            layout: "triples" for rows of head, relation and tail, or "nary" for rows of a relation
                and then any number of entities.
            columns: The columns to read, in the layout's order, by name or by position from 0.
            entities: The names of further entities, which have no facts.
            skip_bad_rows: True to leave out the rows with a missing cell, with a warning.
            truth: Which rows to read where a column marks facts as true or false: the true ones,
                the false ones, or with None all of them.
            na_values: The cells that mark a missing value, as in `read_facts`.

        Returns:
            The graph.

        Example:
            >>> import pandas as pd
            >>> frame = pd.DataFrame({"head": ["ada"], "relation": ["knows"], "tail": ["bob"]})
            >>> rk.KnowledgeGraph.from_pandas(frame).facts()
            [Fact('knows', 'ada', 'bob')]
        """
        from refactor_kg.tables.frames import frame_table

        options = Options(skip_bad_rows=skip_bad_rows, truth=truth, na_values=na_values)
        described = LabelsAndTypes()
        parts = [facts_in(frame_table(frame, FactSchema.of(layout, columns), options))]
        facts = number_facts(described.add_facts(parts, options.known))
        facts = facts._replace(entities=facts.entities.extended(entities))
        described.add_listed_nodes(parts, facts.entities)
        return cls.from_ids(*labelled(facts, described))

    @classmethod
    def from_table(
        cls,
        frame: pd.DataFrame,
        key: Hashable,
        measurements: Collection[Hashable] | None = None,
        bins: int = 5,
    ) -> KnowledgeGraph:
        """Build a graph from a DataFrame with an entity in each row.

        Each filled cell becomes the fact `column(key, cell)`.

        Args:
            frame: The table.
            key: The column that names each row's entity.
            measurements: The columns to cut into ranges, each an entity such as "age: 18 to 25". By
                default, those of numbers or dates.
            bins: The most ranges for a column. They are cut at its quantiles.

        Returns:
            The graph.

        Example:
            >>> import pandas as pd
            >>> films = pd.DataFrame({"film": ["Alien", "Heat"], "director": ["Scott", "Mann"]})
            >>> rk.KnowledgeGraph.from_table(films, key="film").facts()
            [Fact('director', 'Alien', 'Scott'), Fact('director', 'Heat', 'Mann')]
        """
        from refactor_kg.tables.wide_table import facts_in_wide_table

        rows, keys = facts_in_wide_table(frame, key, measurements, bins)
        return cls.from_ids(*number_facts([rows])).with_entities(keys)

    @classmethod
    def from_networkx(cls, graph: nx.Graph, relation: Hashable = "relation") -> KnowledgeGraph:
        """Build a graph with a fact for each edge of a networkx graph.

        Args:
            graph: If it is undirected, each edge gives a fact in both directions. The nodes'
                attribute `x` gives features, `label` labels and `type` types.
            relation: The edges' attribute that names their relation, or None if all are alike.

        Returns:
            The graph.

        Example:
            >>> import networkx as nx
            >>> network = nx.DiGraph([("ada", "london", {"relation": "born_in"})])
            >>> rk.KnowledgeGraph.from_networkx(network).facts()
            [Fact('born_in', 'ada', 'london')]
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
        """Build a graph from PyTorch Geometric's tensors.

        Args:
            data: A `Data` with `edge_index` and `edge_type`, or with `hyperedge_index` and
                `hyperedge_type`; or a `HeteroData`.
            entities: The nodes' names by id; for `HeteroData`, such a list by node type. By default
                they are those that `to_pyg` left, or numbers: "7", or "paper:7".
            relations: The names by `edge_type`; for `HeteroData`, a name by edge type.
            mask: Read the edges that this attribute marks, such as "test_mask". By default, those
                that `train_mask`, `val_mask` and `test_mask` leave for training.

        Returns:
            The graph.

        Example:
            >>> from torch_geometric.data import Data
            >>> data = Data(edge_index=torch.tensor([[0], [1]]), edge_type=torch.tensor([0]))
            >>> rk.KnowledgeGraph.from_pyg(data, ["ada", "london"], ["born_in"]).facts()
            [Fact('born_in', 'ada', 'london')]
        """
        if isinstance(data, HeteroData):
            facts, x = hetero.facts_in_hetero_data(data, entities, relations, mask)
        else:
            facts, x = pyg.facts_in_data(data, entities, relations, mask)
        return cls.from_ids(*facts, x)

    @classmethod
    def from_pykeen(cls, factory: CoreTriplesFactory) -> KnowledgeGraph:
        """Build a graph from PyKEEN's triples.

        Args:
            factory: A `TriplesFactory`. Its labels become the names, in its order.

        Returns:
            The graph, without inverse triples.

        Example:
            >>> from pykeen.datasets import Nations  # doctest: +SKIP
            >>> graph = rk.KnowledgeGraph.from_pykeen(Nations().training)  # doctest: +SKIP
        """
        return cls.from_ids(*triples_factory.facts_in_factory(factory))

    def to_pandas(self) -> pd.DataFrame:
        """Give the facts as a DataFrame.

        Returns:
            The columns `head, relation, tail`; or, for other arities, `relation, entity_1, …`.
            Labels and types follow, if the graph has any: `head_label`, `head_type` and so on.

        Example:
            >>> rk.KnowledgeGraph.from_facts(["born_in(ada, london)"]).to_pandas()
              head relation    tail
            0  ada  born_in  london
        """
        import pandas as pd

        frame = pd.DataFrame(named_columns(self.numbered, lambda names: pd.Series(names).array))
        return frame.assign(
            **label_columns(self.numbered, {name: frame[name] for name in frame.columns})
        )

    def to_pyg(self) -> Data:
        """Give the facts as the tensors that PyG's layers take.

        Returns:
            A `Data` with `edge_index` and `edge_type`. Unless all relations are binary, it has
            `hyperedge_index` (`[2, slots]`: node and hyperedge, in position order) and
            `hyperedge_type` instead. Its `names` and `entity_id` let `from_pyg` name the nodes
            again, also in a subgraph.

        Example:
            >>> data = rk.KnowledgeGraph.from_facts(["knows(ada, bob)", "knows(bob, cy)"]).to_pyg()
            >>> data.edge_index.tolist(), data.edge_type.tolist()
            ([[0, 1], [1, 2]], [0, 0])
        """
        return pyg.to_pyg(self.table, pyg.Names(self.entities, self.relations, self.arity), self.x)

    def to_hetero(self) -> HeteroData:
        """Give a graph of triples as PyG's `HeteroData`, by the entities' types.

        Returns:
            A node type for each type, and an edge type for each relation between two of them.
            Entities without a type are "entity". Each `entity_id` is the node's id in this graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> graph.with_types({"ada": "person", "london": "city"}).to_hetero().edge_types
            [('person', 'born_in', 'city')]
        """
        names = pyg.Names(self.entities, self.relations, self.arity)
        return to_hetero(self.triples("A HeteroData"), names, self.x)

    def to_networkx(self) -> nx.MultiDiGraph:
        """Give the graph as a networkx graph.

        Returns:
            A node for each entity, and an edge with a `relation` for each binary fact. Any other
            fact is a node, the `Fact` itself, with an edge to the entity at each `position`.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> list(graph.to_networkx().edges(data="relation"))
            [('ada', 'london', 'born_in')]
        """
        from refactor_kg.graph.interchange.networkx import to_network

        return to_network(self.numbered, self.x)

    def to_pykeen(
        self, ids_of: KnowledgeGraph | None = None, create_inverse_triples: bool = False
    ) -> TriplesFactory:
        """Give a graph of triples to PyKEEN, which must be installed.

        Args:
            ids_of: The graph whose ids to use. PyKEEN matches by id, so test facts need
                `ids_of=train`.
            create_inverse_triples: PyKEEN's option of that name, which adds each fact in reverse.

        Returns:
            A `TriplesFactory`.

        Example:
            >>> train, test = rk.datasets.generate_world().graph.split(0.1)  # doctest: +SKIP
            >>> training, testing = train.to_pykeen(), test.to_pykeen(train)  # doctest: +SKIP
        """
        if not isinstance(ids_of, KnowledgeGraph | None):
            raise InputError(f"ids_of must be a KnowledgeGraph, not {quote(ids_of)}.")
        graph = self if ids_of is None else ids_of.with_table(ids_of.encode(self))
        return triples_factory.to_factory(
            graph.triples("PyKEEN"), graph.entities, graph.relations, create_inverse_triples
        )
