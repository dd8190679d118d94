"""First-order formulas, and Markov logic over them."""

from refactor_kg.logic.syntax.formula import (
    And,
    Atom,
    Equals,
    Exists,
    Formula,
    Iff,
    Implies,
    Not,
    Or,
)
from refactor_kg.logic.syntax.terms import Term, Variable

__all__ = [
    "And",
    "Atom",
    "Equals",
    "Exists",
    "Formula",
    "Iff",
    "Implies",
    "Not",
    "Or",
    "Term",
    "Variable",
]
