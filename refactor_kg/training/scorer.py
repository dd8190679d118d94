"""What every model does. `models/base/protocols.py` has what only some can do."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from refactor_kg.evaluation.split import Split
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.training.history import Training
from refactor_kg.training.run import Run


class Scorer(nn.Module, ABC):
    """A method's weights for the entities and relations of one graph.

    A model file keeps its `state_dict`. Rows that belong to an entity, a relation or a role are
    in id order, so a graph with more names only appends rows.

    Args:
        graph: The graph whose ids it works in.

    Example:
        >>> from refactor_kg.tasks.inputs import encode_queries
        >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
        >>> model.scorer(encode_queries(model.graph, [rk.Fact("knows", "ada", None)])).shape
        torch.Size([1, 3])
    """

    queries_at_once: int = 2**12  # The most that are worth scoring together.
    memorises: bool = False  # Whether facts count only by being trained on, as in an embedding.
    keeps_memory: bool = False  # Set by `rebind` if `fit`'s withheld facts are memorised already.

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__()
        self.graph, self.num_entities = graph, len(graph.entities)
        self.graph_index = GraphIndex(graph.table, self.num_entities, graph.arity, graph.x)

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, queries: Queries) -> Tensor:
        """Score every entity as each query's answer.

        Args:
            queries: Facts as ids, each with one open slot.

        Returns:
            A new tensor `[queries, entities]` of logits.
        """

    @abstractmethod
    def fit(self, split: Split, run: Run) -> Training:
        """Train the weights, and end up observing the training facts.

        Args:
            split: It trains on `split.train`, and selects the best weights on `split.valid`.
            run: The seed, the clock and the checkpoint's journal.

        Returns:
            The `history`, and `put_back()`, which gives it the withheld facts too.
        """

    def observe(self, facts: FactTable) -> None:
        """Reason over these facts from now on, and do the graph-wide work for the weights.

        Args:
            facts: The facts, in the graph's ids.
        """
        self.graph_index = self.graph_index.of(facts)

    def rebind(self, source: Scorer, run: Run) -> None:
        """Take the weights of a scorer over another graph, whose relations are the first here.

        If `run.adapting`, `fit` comes next, and otherwise `observe`. This default copies each
        tensor's first rows, so a method that transfers must override it if it has entities' rows.

        Args:
            source: The scorer whose weights to take.
            run: The transfer's seed and clock, and whether it is adapting.
        """
        old = source.state_dict()
        for name, tensor in self.state_dict().items():
            if name not in old:
                continue
            if tensor.dim():
                shared = min(len(tensor), len(old[name]))
                tensor[:shared] = old[name][:shared]
            else:
                tensor.copy_(old[name])

    def _entity_rows(self, source: Scorer, table: Tensor) -> Tensor:
        """The rows of a table of the source's entities, matched by name. New entities get zeros."""
        old_id = source.graph.entities.ids(self.graph.entities).to(table.device)
        rows = table[old_id]
        rows[old_id < 0] = 0
        return rows
