"""Why a fact has its probability."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from refactor_kg.explain.breakdown import Breakdown
from refactor_kg.explain.ledger import describe
from refactor_kg.explain.summary import summarise
from refactor_kg.io.files import as_path
from refactor_kg.io.outputs import PAGE

if TYPE_CHECKING:
    import networkx as nx


class Explanation(Breakdown):
    """A fact's score as a sum of rules and further parts, each with the facts behind it.

    `LinkPredictor.explain` and `MarkovLogicNetwork.explain` return one. `print` shows its best
    paths in at most 15 lines, and `details()` every term.

    Args:
        fact: The fact that it explains.
        probability: The chance that this fact is true.
        rules: What each rule adds to the score.
        parts: The score's other terms, such as a network's output.
        probabilities: The chance of each cited fact that isn't certainly true.
        notes: Sentences to show with it.
        rank: Its place among the answers to the query that it was scored for.
        via: What the listed paths must pass through.
        labels: What its texts show in place of names. Its facts and rules keep the names.

    Attributes:
        rules: The weighted rules, the largest contribution first.
        constraints: The hard rules. They are no part of `score`.

    Example:
        >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
        >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
        >>> model = rk.LinkPredictor().fit(facts, adapt=False)
        >>> why = model.explain("child_of(c0, p0)")
        >>> why.paths[0].facts
        (Fact('parent_of', 'p0', 'c0'),)
        >>> print(why.details())
        child_of(c0, p0)...
        >>> why.to_dict()["fact"]
        'child_of(c0, p0)'
        >>> why.to_networkx().has_edge("p0", "c0")
        True
        >>> why.to_html("why.html")
    """

    def details(self) -> str:
        """List every term of the score.

        Returns:
            Text with each rule and part, and its facts. The figures sum to `score`.
        """
        return describe(self)

    def to_networkx(self) -> nx.MultiDiGraph:
        """Give the fact and its evidence as a networkx graph.

        A binary fact is an edge between its entities, by name. Any other is a node, the `Fact`
        itself, with an edge to the entity at each `position`.

        Returns:
            A graph whose facts have the attributes `explained`, `probability` and `influence`, and
            whose entities have `confidence`.
        """
        from refactor_kg.explain.network import evidence_graph

        return evidence_graph(self)

    def to_html(
        self,
        path: str | os.PathLike[str],
        labels: Mapping[str, str] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write one self-contained page.

        Args:
            path: The file to write.
            labels: What to show in place of names. They add to the graph's own, or replace them.
            overwrite: Whether it may replace any file. Otherwise it replaces only an earlier page
                that nobody has edited.
        """
        from refactor_kg.explain.page import render

        PAGE.write(as_path(path), render(self, labels or {}, whole_page=True), overwrite)

    def _repr_html_(self) -> str:
        from refactor_kg.explain.page import render

        return render(self, {}, whole_page=False)

    def __str__(self) -> str:
        return summarise(self)

    def __repr__(self) -> str:
        return f"Explanation({self.fact}, probability={self.probability:.3g})"
