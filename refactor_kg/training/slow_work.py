"""Progress for calls that usually end at once, and then should show none."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from refactor_kg.training.progress import reporting

QUIET_SECONDS = 2.0


@contextmanager
def reporting_if_slow(title: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done."""
    with ExitStack() as stack:
        quiet_until = time.monotonic() + QUIET_SECONDS
        reporter = cache(lambda: stack.enter_context(reporting(title)))

        def advance_to(progress: float) -> None:
            if time.monotonic() >= quiet_until:
                reporter().advance_to(progress)

        yield advance_to
        if reporter.cache_info().currsize:
            reporter().advance_to(1.0)
