"""What only some scorers can do. Tasks ask for these, and never for a scorer's class."""

from typing import NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from refactor_kg.explain.scored import Reasons
from refactor_kg.explain.via import Via
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph.changes import Changes
from refactor_kg.logic.query_tree import Node
from refactor_kg.probability.screening import ScoreSample
from refactor_kg.rules.formulas import RuleWriter
from refactor_kg.rules.weights import RuleWeights
from refactor_kg.training import Run, Scorer


@runtime_checkable
class Explains(Protocol):
    def explain(self, query: Queries, hidden: int, via: Via | None = None) -> Reasons:
        """For one query with its answer, as if the observed fact `hidden` (or -1) weren't there.

        With `via`, the groundings through it are listed too, however little they count.
        """


class RuleTable(NamedTuple):
    weights: RuleWeights
    writer: RuleWriter
    factor: float = 1.0  # What the model multiplies these weights by.


@runtime_checkable
class HasRules(Protocol):
    def rule_tables(self) -> list[RuleTable]: ...


@runtime_checkable
class RevisesRules(HasRules, Protocol):
    """Its method is `Rules`, or has one as its option `rules`."""

    def revise(self, source: Scorer, run: Run) -> None:
        """Repeat the source's training, with this method's added and removed rules."""


@runtime_checkable
class Screens(Protocol):
    def screen(self, queries: Queries) -> ScoreSample:
        """Rough scores, at a cost that doesn't grow with the graph."""


@runtime_checkable
class HasEnergies(Protocol):
    def energies(self, facts: FactTable) -> dict[str, Tensor]:
        """Each fact's `energy`, the negative score, and whatever else the method can tell."""


@runtime_checkable
class HasVectors(Protocol):
    def entity_vectors(self) -> Tensor:
        """`[entities, channels]`."""


@runtime_checkable
class FollowsChanges(Protocol):
    def follow(self, source: Scorer, changes: Changes, run: Run) -> None:
        """Like a frozen `rebind`, but it corrects what that would drop. `observe` comes next.

        The source's graph differs by these facts, and has no name that this one lacks.
        """


@runtime_checkable
class EmbedsQueries(Protocol):
    def tree_scores(self, tree: Node) -> Tensor:
        """`[entities]`, on the CPU: scores for a whole logical query."""


@runtime_checkable
class HasParts(Protocol):
    def named_parts(self) -> dict[str, Scorer]: ...


@runtime_checkable
class StoresTensors(Protocol):
    """A model file keeps these of it, in place of its `state_dict`."""

    def stored_tensors(self) -> dict[str, Tensor]: ...

    def load_stored_tensors(self, tensors: dict[str, Tensor]) -> None: ...


def follow(scorer: Scorer, source: Scorer, changes: Changes, run: Run) -> None:
    """Take over the source's weights after these changes to its graph."""
    if isinstance(scorer, FollowsChanges):
        scorer.follow(source, changes, run)
    else:
        scorer.rebind(source, run)


def parts_of(scorer: Scorer, name: str) -> dict[str, Scorer]:
    """A scorer without parts is its own only one, with this name."""
    return scorer.named_parts() if isinstance(scorer, HasParts) else {name: scorer}
