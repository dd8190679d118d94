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
        # The project isn't on PyPI, so no command may name it.
        raise MissingExtraError(
            f"{purpose} needs {package}, which can't be imported ({error}). Install it with: "
            f"pip install --upgrade {package}\n"
            f'Or, in a clone of refactor_kg: pip install ".[{extra}]"'
        ) from error
