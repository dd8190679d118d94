"""What a check finds odd about some facts, and the choice of one reason for each fact."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refactor_kg.facts.arrays import Ids
from refactor_kg.tasks.audit.support import is_minority

NOTHING_ODD = "no single check fails"
_MOST_ALIKE = 0.2  # What more of a relation's facts do, no curator calls a conflict.


class Findings(NamedTuple):
    fact: Ids
    oddness: NDArray[np.floating]  # Only a finding above 0 is worth telling.
    columns: list[NDArray[Any]]  # What `text` takes, for each finding.
    text: Callable[..., str]
    # The share of the oddness that adds to the learned log-odds, since a small graph has too few
    # facts to teach what a broken axiom says. With 0, it is a place to look but no conflict.
    sway: float = 0.2
    against: Ids | None = None  # The fact that each one contradicts, if the check names one.

    def where(self, kept: NDArray[np.bool_]) -> Findings:
        fact, odd, *columns = (values[kept] for values in (self.fact, self.oddness, *self.columns))
        against = None if self.against is None else self.against[kept]
        return self._replace(fact=fact, oddness=odd, columns=columns, against=against)


def oddness(alike: Ids, total: Ids, weight: float = 1.0) -> NDArray[np.floating]:
    """When `alike` of `total` do as this one does. `weight` favours the more specific checks."""
    is_odd = is_minority(alike, total) & (alike <= _MOST_ALIKE * total)
    return np.where(is_odd, np.log(weight * total.clip(1) / alike.clip(1)), 0)


def tally(group: Ids, is_so: NDArray[Any], asked: Ids) -> tuple[Ids, Ids]:
    """For each group asked about: its size, and how many of its members are so."""
    size = np.bincount(group)
    return size[asked], np.bincount(group[is_so], minlength=len(size))[asked]


def exceptions(group: Ids, is_so: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows that are so, where those are a minority of their group."""
    total, alike = tally(group, is_so, group)
    return is_so & is_minority(alike, total)


def conflicting_rows(group: Ids, first: Ids, kind: Ids) -> Ids:
    """For each row, one of its group that is of another kind, if there is any. `first` has each
    group's first row."""
    is_unlike_first, other = kind != kind[first[group]], first.copy()
    np.maximum.at(other, group[is_unlike_first], np.flatnonzero(is_unlike_first))
    return np.where(is_unlike_first, first[group], other[group])


def greatest_oddness(findings: Iterable[Findings], num_facts: int) -> NDArray[np.float64]:
    most = np.zeros(num_facts)
    for found in findings:
        np.maximum.at(most, found.fact, found.oddness)
    return most


def oddest_reasons(findings: list[Findings], num_facts: int) -> list[str]:
    """For each fact, the text of its oddest finding."""
    most, reasons = greatest_oddness(findings, num_facts), [NOTHING_ODD] * num_facts
    for found in reversed(findings):
        fact, _, columns, text, *_ = found.where(found.oddness == most[found.fact])
        for index, *values in zip(*(map(int, ids) for ids in (fact, *columns)), strict=True):
            reasons[index] = text(*values)
    return reasons
