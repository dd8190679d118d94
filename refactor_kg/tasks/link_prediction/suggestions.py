"""What a reviewer needs beside each suggested fact: its parts, and why it is suggested."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from refactor_kg.explain import Explanation
from refactor_kg.explain.summary import leading
from refactor_kg.facts import Fact
from refactor_kg.models.base.protocols import Explains
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import table_of
from refactor_kg.tasks.label_columns import with_label_columns
from refactor_kg.tasks.link_prediction.explaining import explain
from refactor_kg.training.progress import reporting

if TYPE_CHECKING:
    import pandas as pd

_NO_FACT = "No particular fact speaks for it."


def explained(fitted: Fitted, facts: list[Fact]) -> Iterator[Explanation]:
    with reporting("Explaining") as reporter:
        for done, fact in enumerate(facts, 1):
            yield explain(fitted, fact, position=-1, rescore=False)
            reporter.advance_to(done / len(facts))


def with_details(
    frame: pd.DataFrame, fitted: Fitted, explanations: Iterable[Explanation] | None = None
) -> pd.DataFrame:
    """With the parts of each `fact`, and its `reason` if the method can explain."""
    graph, facts = fitted.graph, list(frame["fact"])
    parts = graph.with_table(table_of(graph, facts)).to_pandas()
    frame = frame.join(parts.filter(regex=r"^(head|relation|tail|entity_\d+)$"))
    frame["reason"] = ""
    if isinstance(fitted.scorer, Explains):
        frame["reason"] = list(map(_reason, explanations or explained(fitted, facts)))
    return with_label_columns(frame, graph)


def _reason(explanation: Explanation) -> str:
    return next((path.text for path in leading(explanation)), _NO_FACT)
