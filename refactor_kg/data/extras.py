"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from refactor_kg.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str, package: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {package}. In a clone of refactor_kg, install it with: "
            f'pip install ".[{extra}]"'
        ) from error
