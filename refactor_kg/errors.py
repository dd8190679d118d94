"""The errors that users can cause. Each message says what is wrong and what to do about it."""

import os
import warnings
from enum import Enum
from pathlib import Path

from refactor_kg.terminal import printable

_PACKAGE = f"{Path(__file__).parent}{os.sep}"


class Remedy(Enum):
    """An option that settles a problem. Its value is Python's spelling; a command has its own."""

    NARY = 'layout="nary"'
    COLUMNS = "columns="
    HEADER = "header=True"
    NO_HEADER = "header=False"
    SKIP_BAD_ROWS = "skip_bad_rows=True"
    NA_VALUES = "na_values="
    LISTS = "lists=True"
    SEP = "sep="
    ENCODING = "encoding="
    QUOTED = "quoted=True"
    UNQUOTED = "quoted=False"
    KEEP = "keep="
    OVERWRITE = "overwrite=True"
    HISTORY = "history="
    RELATION = "relation="
    MAX_MINUTES = "max_minutes="
    TARGET = "target="
    ADAPT = "adapt=True"


class Problem(Exception):
    """What errors and warnings share: a message, and as `remedies` the options that it names."""

    def __init__(self, message: str = "", *remedies: Remedy) -> None:
        super().__init__(message)
        self.remedies = remedies

    def __str__(self) -> str:
        """A message may hold a file's name, or another library's quote of its content."""
        return printable(super().__str__(), keep="\n")


class InputWarning(Problem, UserWarning):
    """Input that may have been misread, or that the user may not have meant."""


def warn(message: str, *remedies: Remedy) -> None:
    """An `InputWarning` that points at the user's own line, however deep in the library it is."""
    warnings.warn(InputWarning(message, *remedies), skip_file_prefixes=(_PACKAGE,))


class RefactorKGError(Problem):
    """Base class of every error caused by a user's input.

    Args:
        message: What is wrong, and what to do about it.
        *remedies: The options that would settle it, which the message names.

    Example:
        >>> try:
        ...     rk.read_facts()
        ... except rk.RefactorKGError as error:
        ...     print(error)
        read_facts needs at least one file.
    """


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
