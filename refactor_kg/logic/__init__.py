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
    Term,
    Variable,
)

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
