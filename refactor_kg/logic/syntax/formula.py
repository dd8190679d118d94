"""First-order formulas over named relations. They are immutable and hashable."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from refactor_kg.errors import InputError
from refactor_kg.facts.fact import MAX_ARITY
from refactor_kg.facts.names import as_name, quote
from refactor_kg.logic.syntax import parsing
from refactor_kg.logic.syntax.printing import MlnSpelling, Spelling, is_plain_variable
from refactor_kg.logic.syntax.terms import Term, Variable, as_term


class Formula:
    """A first-order formula, such as a rule. Make one with `parse`.

    Formulas are immutable and hashable. `Formula.parse(str(formula)) == formula` for any names.

    Example:
        >>> rule = rk.Formula.parse("works_at(?x, ?y) & located_in(?y, ?z) => lives_in(?x, ?z)")
        >>> [atom.relation for atom in rule.atoms]
        ['works_at', 'located_in', 'lives_in']
    """

    __slots__ = ()
    _tightness: ClassVar[int]  # A part that binds no tighter than the whole needs brackets.

    @staticmethod
    def parse(text: str) -> Formula:
        """Read a formula in the library's spelling.

        Args:
            text: Atoms joined by `!`, `&`, `|`, `=>` and `<=>`. `?x` is a variable, and a bare name
                is a constant.

        Returns:
            The formula.

        Example:
            >>> rk.Formula.parse("knows(?x, ada) => knows(ada, ?x)").variables
            (Variable(name='x'),)
        """
        return parsing.read_formula(text, CONSTRUCTORS, mln=False)

    @staticmethod
    def parse_mln(text: str) -> Formula:
        """Read a formula in Alchemy's spelling, as `.mln` files have it.

        Args:
            text: A lower-case argument is a variable, unless other variables are marked with `?`.

        Returns:
            The formula.

        Example:
            >>> print(rk.Formula.parse_mln("Friends(x, Anna) ^ Smokes(Anna) => Smokes(x)"))
            Friends(?x, Anna) & Smokes(Anna) => Smokes(?x)
        """
        return parsing.read_formula(text, CONSTRUCTORS, mln=True)

    def __str__(self) -> str:
        return self.spelled(Spelling())

    def to_mln(self) -> str:
        """Write the formula in Alchemy's spelling.

        Returns:
            Text that `parse_mln` reads back.

        Example:
            >>> rk.Formula.parse("knows(?x, ?y) & smokes(?x) => smokes(?y)").to_mln()
            'knows(x, y) ^ smokes(x) => smokes(y)'
        """
        return self.spelled(MlnSpelling(needs_marks([self])))

    def spelled(self, spelling: Spelling) -> str:
        raise NotImplementedError

    def _spelled_parts(self, spelling: Spelling) -> Iterator[str]:
        for part in self.parts:
            text = part.spelled(spelling)
            yield text if part._tightness > self._tightness else f"({text})"

    @property
    def parts(self) -> tuple[Formula, ...]:
        """The formulas directly inside this one."""
        return ()

    def with_parts(self, *parts: Formula) -> Formula:
        """Join other formulas in the way that this one joins its `parts`.

        Args:
            *parts: The formulas to put in their place.

        Returns:
            A new formula. An atom or an equality has no parts, and stays as it is.

        Example:
            >>> rule = rk.Formula.parse("smokes(?x) => coughs(?x)")
            >>> print(rule.with_parts(*reversed(rule.parts)))
            coughs(?x) => smokes(?x)
        """
        return type(self)(*parts) if self.parts else self

    def walk(self) -> Iterator[Formula]:
        """Visit this formula and all those inside it.

        Yields:
            Each formula before its parts, from left to right.

        Example:
            >>> [str(part) for part in rk.Formula.parse("!smokes(?x)").walk()]
            ['!smokes(?x)', 'smokes(?x)']
        """
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """Its atoms from left to right. Each has a `relation` and `terms`."""
        return tuple(part for part in self.walk() if isinstance(part, Atom))

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The free variables, in order of appearance."""
        return tuple(dict.fromkeys(v for part in self.parts for v in part.variables))

    def substitute(self, values: Mapping[Variable, Term]) -> Formula:
        """Replace free variables.

        Args:
            values: For some of `variables`, a constant's name or a variable that the formula
                doesn't have yet.

        Returns:
            A new formula.

        Example:
            >>> rule = rk.Formula.parse("smokes(?x) => coughs(?x)")
            >>> print(rule.substitute({rule.variables[0]: "ada"}))
            smokes(ada) => coughs(ada)
        """
        return self.with_parts(*(part.substitute(values) for part in self.parts))


def _variables(terms: tuple[Term, ...]) -> tuple[Variable, ...]:
    return tuple(dict.fromkeys(term for term in terms if isinstance(term, Variable)))


def _substituted(terms: tuple[Term, ...], values: Mapping[Variable, Term]) -> tuple[Term, ...]:
    return tuple(values.get(term, term) if isinstance(term, Variable) else term for term in terms)


@dataclass(frozen=True, slots=True, init=False)
class Atom(Formula):
    relation: str
    terms: tuple[Term, ...]
    _tightness = 6

    def __init__(self, relation: str, *terms: Term) -> None:
        if not 1 <= len(terms) <= MAX_ARITY:
            raise InputError(f"An atom has 1 to {MAX_ARITY} arguments, unlike {quote(relation)}.")
        object.__setattr__(self, "relation", as_name(relation))
        object.__setattr__(self, "terms", tuple(map(as_term, terms)))

    def spelled(self, spelling: Spelling) -> str:
        arguments = ", ".join(map(spelling.argument, self.terms))
        return f"{spelling.relation(self.relation)}({arguments})"

    @property
    def variables(self) -> tuple[Variable, ...]:
        return _variables(self.terms)

    def substitute(self, values: Mapping[Variable, Term]) -> Atom:
        return Atom(self.relation, *_substituted(self.terms, values))


@dataclass(frozen=True, slots=True, init=False)
class Equals(Formula):
    terms: tuple[Term, Term]
    _tightness = 4

    def __init__(self, left: Term, right: Term) -> None:
        object.__setattr__(self, "terms", (as_term(left), as_term(right)))

    def spelled(self, spelling: Spelling) -> str:
        return " = ".join(map(spelling.bare_term, self.terms))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return _variables(self.terms)

    def substitute(self, values: Mapping[Variable, Term]) -> Equals:
        return Equals(*_substituted(self.terms, values))


@dataclass(frozen=True, slots=True)
class Not(Formula):
    operand: Formula
    _tightness = 5

    def spelled(self, spelling: Spelling) -> str:
        return "!" + next(self._spelled_parts(spelling))

    @property
    def parts(self) -> tuple[Formula, ...]:
        return (self.operand,)


@dataclass(frozen=True, slots=True, init=False)
class Junction(Formula):
    operands: tuple[Formula, ...]

    def __init__(self, *operands: Formula) -> None:
        if len(operands) < 2:
            raise InputError(f"{type(self).__name__} needs two formulas or more.")
        object.__setattr__(self, "operands", operands)

    @classmethod
    def of(cls, *operands: Formula) -> Formula:
        """Like the constructor, but a single formula stands for itself."""
        return operands[0] if len(operands) == 1 else cls(*operands)

    @property
    def parts(self) -> tuple[Formula, ...]:
        return self.operands


class And(Junction):
    __slots__ = ()
    _tightness = 3

    def spelled(self, spelling: Spelling) -> str:
        return f" {spelling.conjunction} ".join(self._spelled_parts(spelling))


class Or(Junction):
    __slots__ = ()
    _tightness = 2

    def spelled(self, spelling: Spelling) -> str:
        return f" {spelling.disjunction} ".join(self._spelled_parts(spelling))


@dataclass(frozen=True, slots=True)
class Implies(Formula):
    body: Formula
    head: Formula
    _tightness = 1

    def spelled(self, spelling: Spelling) -> str:
        return " => ".join(self._spelled_parts(spelling))

    @property
    def parts(self) -> tuple[Formula, ...]:
        return self.body, self.head


@dataclass(frozen=True, slots=True)
class Iff(Formula):
    left: Formula
    right: Formula
    _tightness = 1

    def spelled(self, spelling: Spelling) -> str:
        return " <=> ".join(self._spelled_parts(spelling))

    @property
    def parts(self) -> tuple[Formula, ...]:
        return self.left, self.right


@dataclass(frozen=True, slots=True)
class Exists(Formula):
    bound: tuple[Variable, ...]
    operand: Formula
    _tightness = 0

    def spelled(self, spelling: Spelling) -> str:
        bound = ", ".join(map(spelling.bare_term, self.bound))
        return f"EXIST {bound} ({self.operand.spelled(spelling)})"

    @property
    def parts(self) -> tuple[Formula, ...]:
        return (self.operand,)

    def with_parts(self, *parts: Formula) -> Formula:
        return Exists(self.bound, *parts)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(v for v in self.operand.variables if v not in self.bound)

    def substitute(self, values: Mapping[Variable, Term]) -> Formula:
        free = {variable: term for variable, term in values.items() if variable not in self.bound}
        return Exists(self.bound, self.operand.substitute(free))


# By the grammar's rules.
CONSTRUCTORS: Mapping[str, Callable[..., Formula]] = {
    "atom": Atom,
    "equality": Equals,
    "negation": Not,
    "conjunction": And,
    "disjunction": Or,
    "implication": Implies,
    "equivalence": Iff,
    "exists": Exists,
}


def parse_query(text: str) -> Formula:
    """A formula in the library's spelling, with advice that suits a query if it can't be read."""
    return parsing.read_query(text, CONSTRUCTORS)


def needs_marks(formulas: Iterable[Formula], constants: Collection[str] = ()) -> bool:
    """Whether some variable needs a `?`. Then all do, because bare names become constants."""
    parts = (part for formula in formulas for part in formula.walk())
    names = {
        variable.name
        for part in parts
        for variable in (part.bound if isinstance(part, Exists) else part.variables)
    }
    return any(name in constants or not is_plain_variable(name) for name in names)
