"""The errors that users can cause. Each message says what is wrong and what to do about it."""

from refactor_kg.terminal import printable


class RefactorKGError(Exception):
    """Base class of every error caused by a user's input."""

    def __str__(self) -> str:
        """A message may hold a file's name, or another library's quote of its content."""
        return printable(super().__str__(), keep="\n")


class InputError(RefactorKGError, ValueError):
    """A fact, file, table or option that is malformed or ambiguous."""


class UnknownNameError(RefactorKGError, LookupError):
    """An entity, relation or method name that isn't known."""


class NotFittedError(RefactorKGError, RuntimeError):
    """A model was used before `fit`."""


class ModelFileError(RefactorKGError):
    """A model file that is damaged, foreign, or from a newer release."""


class MissingExtraError(RefactorKGError, ImportError):
    """An optional dependency that isn't installed."""


class LimitError(RefactorKGError):
    """A job that is larger than a stated limit."""


class ContradictionError(RefactorKGError):
    """Hard formulas that can't all hold, given the evidence."""
