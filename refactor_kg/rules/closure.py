"""The facts that rules conclude and the graph lacks, and the ground rules that tie them to it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from refactor_kg.errors import LimitError
from refactor_kg.facts.answers import distinct_facts
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.ops.matching import BodyMatcher, Matches, Pattern, Var
from refactor_kg.rules.table import NONE

Rule = tuple[Pattern, list[Pattern]]  # The head, whose every variable is in the body, and the body.

RULE, HEAD, BODY = range(3)  # The columns of a grounding; the body's are the last two.
_GROUNDINGS_PER_HIDDEN_FACT = 20


class Closure(NamedTuple):
    rules: list[int]  # The rules that fitted within the limits.
    hidden: FactTable
    groundings: Tensor  # [groundings, 4]. Atoms are numbered by fact, and then by hidden fact.


def close_once(facts: FactTable, rules: Sequence[Rule], most_hidden: int) -> Closure:
    """Apply each rule in turn, whole, unless that would take too many hidden facts or groundings.

    Hidden facts conclude no further ones, but they do count as evidence for each other.
    """
    matcher, room = BodyMatcher(facts), _GROUNDINGS_PER_HIDDEN_FACT * most_hidden
    hidden, applied = facts[torch.arange(0)], {}
    for index, (head, body) in enumerate(rules):
        if (matches := _matches(matcher, head, body, min(room, 2 * most_hidden))) is None:
            continue
        rows = torch.stack([matches.bindings[term] for term in _variables(head)], 1)
        rows = rows[matcher.find(head, matches.bindings) < 0]
        more = FactTable.cat([hidden, FactTable.from_rows(_like(rows, head.relation), rows)])
        if len(more := more[distinct_facts(more)]) <= most_hidden:
            hidden, applied[index], room = more, matches, room - len(matches.source)
    matcher = BodyMatcher(FactTable.cat([facts, hidden]))
    groundings = [torch.zeros(0, 4, dtype=torch.long)]
    for number, (index, from_facts) in enumerate(applied.items()):
        head, body = rules[index]
        spare = min(room, _GROUNDINGS_PER_HIDDEN_FACT * len(from_facts.source))
        matches = _matches(matcher, head, body, len(from_facts.source) + spare) or from_facts
        groundings.append(_groundings(number, matcher.find(head, matches.bindings), matches.facts))
        room -= max(0, len(groundings[-1]) - len(from_facts.source))
    return Closure(list(applied), hidden, torch.cat(groundings))


def _matches(matcher: BodyMatcher, head: Pattern, body: list[Pattern], most: int) -> Matches | None:
    """Those whose head repeats no entity, as in the counts that the rule was chosen by."""
    try:
        source, bindings, facts = matcher.match(body, max_rows=most)
    except LimitError:
        return None
    kept = torch.stack([bindings[term] for term in _variables(head)]).sort(0).values.diff(dim=0)
    kept = kept.all(0)
    bindings = {term: bindings[term][kept] for term in _variables(head)}
    return Matches(source[kept], bindings, facts[kept])


def _groundings(rule: int, head: Tensor, body: Tensor) -> Tensor:
    """Without those whose head is no atom, or is in their own body."""
    kept = (head >= 0) & (body != head[:, None]).all(1)
    head, body = head[kept], pad(body[kept], (0, 2 - body.size(1)), value=NONE)
    body[body[:, 0] == body[:, 1], 1] = NONE
    return torch.cat([_like(head, rule)[:, None], head[:, None], body], 1)


def _variables(head: Pattern) -> list[Var]:
    return [term for term in head.terms if isinstance(term, Var)]


def _like(rows: Tensor, value: int) -> Tensor:
    return torch.full((len(rows),), value)
