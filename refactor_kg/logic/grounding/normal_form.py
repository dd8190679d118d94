"""The ways in which a formula can be true or false, as disjoint conjunctions of its leaves."""

from collections.abc import Callable

from refactor_kg.errors import LimitError
from refactor_kg.logic.syntax.formula import And, Atom, Equals, Exists, Formula, Iff, Implies, Not

Leaf = Atom | Equals | Exists
type Case = dict[Leaf, bool]

MAX_CASES = 4096
MAX_LEAVES = 512


def cases(formula: Formula, value: bool, is_open: Callable[[Leaf], bool]) -> list[Case]:
    """The paths of a decision tree that end in `value`. A clause is false in only one.

    Leaves that the evidence settles are decided first, so that a case which they decide alone
    mentions no unknown atom, and needn't be grounded.
    """
    if len(formula.atoms) > MAX_LEAVES:
        raise LimitError(f"It has more than {MAX_LEAVES} atoms.")
    found: list[Case] = []
    waiting: list[tuple[Formula | bool, Case]] = [(_simplified(formula, {}), {})]
    for _ in range(8 * MAX_CASES):
        if not waiting:
            return found
        rest, case = waiting.pop()
        if not isinstance(rest, bool):
            leaf = min(_leaves(rest), key=is_open)
            waiting += [(_simplified(rest, {leaf: v}), case | {leaf: v}) for v in (False, True)]
        elif rest == value:
            found.append(case)
        if len(found) > MAX_CASES:
            break
    raise LimitError(f"Its truth table needs more than {MAX_CASES:,} cases.")


def _leaves(formula: Formula) -> list[Leaf]:
    if isinstance(formula, Leaf):
        return [formula]
    return [leaf for part in formula.parts for leaf in _leaves(part)]


def _simplified(formula: Formula, known: Case) -> Formula | bool:
    if isinstance(formula, Equals) and (not formula.variables or len(set(formula.terms)) == 1):
        return formula.terms[0] == formula.terms[1]
    if isinstance(formula, Leaf):
        return known.get(formula, formula)
    parts = [_simplified(part, known) for part in formula.parts]
    if isinstance(formula, Not):
        return _negated(parts[0])
    if isinstance(formula, Iff):
        left, right = sorted(parts, key=lambda part: not isinstance(part, bool))
        if isinstance(left, bool):
            return right if left else _negated(right)
        return Iff(left, right)  # type: ignore[arg-type]
    if isinstance(formula, And):
        return _conjunction(parts)
    if isinstance(formula, Implies):
        return _negated(_conjunction([parts[0], _negated(parts[1])]))
    return _negated(_conjunction([_negated(part) for part in parts]))


def _negated(formula: Formula | bool) -> Formula | bool:
    if isinstance(formula, bool):
        return not formula
    return formula.operand if isinstance(formula, Not) else Not(formula)


def _conjunction(parts: list[Formula | bool]) -> Formula | bool:
    if any(part is False for part in parts):
        return False
    undecided = [part for part in parts if not isinstance(part, bool)]
    return And.of(*undecided) if undecided else True
