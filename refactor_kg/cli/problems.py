"""Errors and warnings in a terminal, with their remedies spelled as the running command's flags."""

import inspect
import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any

from refactor_kg.errors import Problem, RefactorKGError, Remedy

logger = logging.getLogger("refactor_kg")

# The parameter that a command must have, and what to type.
_FLAGS = {
    Remedy.NARY: ("layout", "--layout nary"),
    Remedy.COLUMNS: ("columns", "--columns A,B,..."),
    Remedy.HEADER: ("header", "--header"),
    Remedy.NO_HEADER: ("header", "--no-header"),
    Remedy.SKIP_BAD_ROWS: ("skip_bad_rows", "--skip-bad-rows"),
    Remedy.NA_VALUES: ("na_values", '--na-values "A,B,..."'),
    Remedy.LISTS: ("lists", "--lists"),
    Remedy.SEP: ("sep", "--sep CHARACTER"),
    Remedy.ENCODING: ("encoding", "--encoding NAME"),
    Remedy.QUOTED: ("quoted", "--quoted"),
    Remedy.UNQUOTED: ("quoted", "--unquoted"),
    Remedy.KEEP: ("keep", '--keep "CONDITION"'),
    Remedy.OVERWRITE: ("overwrite", "--overwrite"),
    Remedy.HISTORY: ("has", "--has ITEM"),
    Remedy.RELATION: ("relation", "--relation NAME"),
    Remedy.MAX_MINUTES: ("max_minutes", "--max-minutes M"),
    Remedy.TARGET: ("target", "--target VARIABLE"),
    Remedy.ADAPT: ("adapt", "leave out --no-adapt"),
}


def flags_for(*parameters: str) -> dict[Remedy, str]:
    return {remedy: flag for remedy, (name, flag) in _FLAGS.items() if name in parameters}


def with_problems_reported(command: Callable[..., None]) -> Callable[..., None]:
    flags = flags_for(*inspect.signature(command).parameters)

    @wraps(command)
    def run(**arguments: Any) -> None:
        with problems_reported(flags):
            command(**arguments)

    return run


@contextmanager
def problems_reported(flags: Mapping[Remedy, str]) -> Iterator[None]:
    """Print warnings, and exit on a user's error. Nest it around a file that has its own flags."""

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        logger.warning("Warning: %s", _described(message, flags))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            yield
    except RefactorKGError as error:
        logger.error("Error: %s", _described(error, flags))
        sys.exit(1)


def _described(problem: Exception | str, flags: Mapping[Remedy, str]) -> str:
    remedies = problem.remedies if isinstance(problem, Problem) else ()
    usable = ", ".join(flags[remedy] for remedy in remedies if remedy in flags)
    return f"{problem}\nOn the command line: {usable}" if usable else str(problem)
