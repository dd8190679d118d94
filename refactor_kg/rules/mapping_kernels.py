"""The loops that find mappings and joins around a fact, and count their groundings.

An atom is a relation and its *terms*: four bits for each position, which hold a position of the
head, a variable that the two atoms of a join share, or FREE.
"""

from typing import Any, NamedTuple

import numpy as np

from refactor_kg.facts.arrays import Array
from refactor_kg.ops import Adjacency
from refactor_kg.ops.compiling.threads import compiled
from refactor_kg.ops.walks.links import MAX_POSITIONS
from refactor_kg.rules.table import NONE

SHARED, FREE = MAX_POSITIONS, 15
_NEAR_PER_GROUP, _MOST_NEAR = 48, 1024  # The facts that mining reads around an example,
_JOINED, _BEYOND_PER_GROUP = 16, 6  # and those from which, and to which, it takes a second hop.
_MOST_CANDIDATE_RULES = 2**20


class RuleTables(NamedTuple):
    ptr: Array  # [relations + 1]: each head's rules
    first_role: Array  # [rules, 2]: of each atom's relation, or NONE
    terms: Array  # [rules, 2, positions]
    binds: Array  # [rules, positions]: whether the body has that slot of the head


class Asked(NamedTuple):
    relation: Array
    given: Array
    position: Array
    hidden: Array


@compiled
def _members(graph: Adjacency, fact: int) -> Array:
    return graph.member[graph.ptr[fact] : graph.ptr[fact + 1]]


@compiled
def _place(entities: Array, entity: int) -> int:
    for position in range(len(entities)):
        if entities[position] == entity:
            return position
    return NONE


@compiled
def _popcount(bits: int) -> int:
    count = 0
    while bits:
        bits, count = bits & (bits - 1), count + 1
    return count


@compiled
def _terms(head: Array, body: Array, first: Array, second: Array) -> tuple[int, int, int]:
    """The body's terms, the head's positions among them as bits, and how many aren't free.

    An entity of both `first` and `second` is a shared variable, numbered by its place in `first`.
    """
    terms = covered = bound = 0
    for position in range(len(body)):
        term = _place(head, body[position])
        if term != NONE:
            covered |= 1 << term
        elif _place(second, body[position]) != NONE and _place(first, body[position]) != NONE:
            term = min(SHARED + _place(first, body[position]), FREE)
        bound += term != NONE
        terms |= (FREE if term == NONE else term) << 4 * position
    return terms, covered, bound


@compiled
def _sample_around(
    graph: Adjacency, entity: int, per_group: int, turn: int, out: Array, count: int
) -> int:
    """Append some facts of each of the entity's roles; other ones at each turn."""
    for group in range(graph.node_groups[entity], graph.node_groups[entity + 1]):
        start, size = graph.group_ptr[group], graph.group_ptr[group + 1] - graph.group_ptr[group]
        for step in range(min(size, per_group, len(out) - count)):
            fact = graph.entry_fact[start + (turn + step) % size]
            if graph.ptr[fact + 1] - graph.ptr[fact] <= MAX_POSITIONS:
                out[count] = fact
                count += 1
    return count


@compiled
def _note(found: Any, rule: tuple[int, int, int, int, int], example: int) -> None:
    """Count a rule once per example."""
    count, last = found[rule] if rule in found else (0, NONE)
    if last != example and (count or len(found) < _MOST_CANDIDATE_RULES):
        found[rule] = (count + 1, example)


@compiled
def find_mappings(graph: Adjacency, relation: Array, examples: Array) -> Array:
    """A row (head, relation, terms, second relation, its terms, examples) for each rule."""
    found = {(NONE, NONE, NONE, NONE, NONE): (0, NONE)}
    around, beyond = np.empty(_MOST_NEAR, np.int64), np.empty(_MOST_NEAR // 16, np.int64)
    for example in examples:
        head, count = _members(graph, example), 0
        for position, entity in enumerate(head):
            room = around[: _MOST_NEAR * (position + 1) // len(head)]
            count = _sample_around(graph, entity, _NEAR_PER_GROUP, example, room, count)
        near = np.unique(around[:count])
        near = near[near != example]
        widths = _note_overlaps(graph, relation, example, near, found)
        left = _JOINED
        for width in range(len(head), -1, -1):  # The widest first. A sort is slow to compile.
            for index, fact in enumerate(near):
                if left and widths[index] == width:
                    _note_joins_from(graph, relation, example, fact, beyond, found)
                    left -= 1
    rows = np.empty((len(found), 6), np.int64)
    for row, (rule, record) in enumerate(found.items()):
        for column in range(5):
            rows[row, column] = rule[column]
        rows[row, 5] = record[0]
    return rows[1:]


@compiled
def _note_overlaps(graph: Adjacency, relation: Array, example: int, near: Array, found: Any) -> Any:
    """The rules with no variable outside the head. Returns how much of it each fact binds."""
    head = _members(graph, example)
    whole, widths = (1 << len(head)) - 1, np.empty(len(near), np.int64)
    atoms = {(NONE, NONE): 0}
    for index, fact in enumerate(near):
        terms, covered, _ = _terms(head, _members(graph, fact), head[:0], head[:0])
        widths[index] = _popcount(covered)
        if widths[index] > 2:  # With two, it is a chain.
            _note(found, (relation[example], relation[fact], terms, NONE, NONE), example)
        if widths[index] > 1 and covered != whole:
            atoms[relation[fact], terms] = covered
    for first, left in atoms.items():
        for second, right in atoms.items():
            if first < second and left | right == whole and left & right:
                _note(found, (relation[example], *first, *second), example)
    return widths


@compiled
def _note_joins_from(
    graph: Adjacency, relation: Array, example: int, fact: int, beyond: Array, found: Any
) -> None:
    """The joins of this fact, through an entity outside the head, to one with the head's rest."""
    head, one = _members(graph, example), _members(graph, fact)
    whole = (1 << len(head)) - 1
    for entity in one:
        if _place(head, entity) != NONE:
            continue
        for other in beyond[: _sample_around(graph, entity, _BEYOND_PER_GROUP, example, beyond, 0)]:
            two = _members(graph, other)
            left, left_covered, left_bound = _terms(head, one, one, two)
            right, right_covered, right_bound = _terms(head, two, one, two)
            is_needed = left_covered != whole and right_covered != whole
            if left_covered | right_covered == whole and is_needed and left_bound + right_bound > 4:
                forth = relation[fact], left, relation[other], right
                left, right = _terms(head, one, two, one)[0], _terms(head, two, two, one)[0]
                back = relation[other], right, relation[fact], left
                body = forth if forth < back else back
                _note(found, (relation[example], *body), example)


@compiled
def count_groundings(
    graph: Adjacency,
    rules: RuleTables,
    asked: Asked,
    budgets: tuple[int, int],
    part: int,
    parts: int,
) -> Array:
    """A column (query, entity, rule, count) per rule and entity that it proposes in this part.

    A mapping and a join each have a budget of facts to try for an atom. Over it, the atom is left
    out whole, so what is found doesn't depend on ids.
    """
    ptr, member, entry_fact = graph.ptr, graph.member, graph.entry_fact
    node_groups, group_role, group_ptr = graph.node_groups, graph.group_role, graph.group_ptr
    first_role, terms = rules.first_role, rules.terms
    out, filled = np.empty((4, 4096), np.int32), 0
    counts, matched = np.zeros(len(graph.degree), np.int32), np.empty(max(budgets), np.int32)
    values = np.empty(FREE + 1, np.int64)

    # Closures, because Numba inlines them, and a call that passes arrays counts their references.
    def fewest(rule: int, atom: int) -> tuple[int, int]:
        """The shortest range of entries that holds every fact that could match the atom."""
        start, size = 0, 2**40
        for position in range(MAX_POSITIONS):
            entity, role = values[terms[rule, atom, position]], first_role[rule, atom] + position
            if entity != NONE and size:
                group, end = node_groups[entity], node_groups[entity + 1]
                while group < end and group_role[group] < role:
                    group += 1
                if group == end or group_role[group] != role:
                    size = 0
                elif group_ptr[group + 1] - group_ptr[group] < size:
                    start, size = group_ptr[group], group_ptr[group + 1] - group_ptr[group]
        return start, size

    def bind(rule: int, atom: int, fact: int) -> tuple[bool, int]:
        """Whether the fact matches the atom, and a bit for each variable that this has set."""
        fits, fresh = True, 0
        for position in range(ptr[fact + 1] - ptr[fact]):
            term, entity = terms[rule, atom, position], member[ptr[fact] + position]
            if values[term] == NONE and term != FREE:
                values[term], fresh = entity, fresh | 1 << term
            elif term != FREE and values[term] != entity:
                fits = False
                break
        return fits, fresh

    def unbind(fresh: int) -> None:
        term = 0
        while fresh >> term:
            values[term] = NONE if fresh >> term & 1 else values[term]
            term += 1

    for query in range(part, len(asked.relation), parts):
        for term in range(len(values)):
            values[term] = asked.given[query, term] if term < asked.given.shape[1] else NONE
        head, wanted, hidden = asked.relation[query], asked.position[query], asked.hidden[query]
        for rule in range(rules.ptr[head], rules.ptr[head + 1]):
            is_join = first_role[rule, 1] != NONE
            budget, atom, (start, size) = budgets[1] if is_join else budgets[0], 0, fewest(rule, 0)
            if is_join and size:
                other_start, other_size = fewest(rule, 1)
                if other_size < size:
                    atom, start, size = 1, other_start, other_size
            if size > budget or not rules.binds[rule, wanted]:
                continue
            matches = 0
            for entry in range(start, start + size):
                fits, fresh = bind(rule, atom, entry_fact[entry])
                unbind(fresh)
                matched[matches] = entry_fact[entry]
                matches += fits and entry_fact[entry] != hidden
            if filled + budget > out.shape[1]:
                out = _resized(out, filled, 2 * (filled + budget))
            first_column = filled
            for match in range(matches):
                _, first_fresh = bind(rule, atom, matched[match])
                start, size = fewest(rule, 1 - atom) if is_join else (0, 1)
                for entry in range(start, start + size if size * matches <= budget else 0):
                    fits, fresh = bind(rule, 1 - atom, entry_fact[entry]) if is_join else (True, 0)
                    if fits and not (is_join and entry_fact[entry] == hidden):
                        counts[values[wanted]] += 1
                        out[1, filled] = values[wanted]
                        filled += counts[values[wanted]] == 1
                    unbind(fresh)
                unbind(first_fresh)
            for column in range(first_column, filled):
                entity = out[1, column]
                out[0, column], out[2, column], out[3, column] = query, rule, counts[entity]
                counts[entity] = 0
    return _resized(out, filled, filled)


@compiled
def _resized(table: Array, filled: int, columns: int) -> Array:
    resized = np.empty((len(table), columns), np.int32)
    for row in range(len(table)):
        for column in range(filled):  # Copying a slice is slow to compile.
            resized[row, column] = table[row, column]
    return resized
