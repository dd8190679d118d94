"""Progress for calls that usually end at once, and then should show none."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from numba.core import event
from rich.console import Console

from refactor_kg.training.progress import is_watched, reporting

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


class CompilingNotice(event.Listener):
    """Tells someone who is waiting, once, that one of the package's kernels isn't cached yet."""

    is_due = True

    def on_start(self, compiling: event.Event) -> None:
        if self.is_due and compiling.data["dispatcher"].__module__.startswith("refactor_kg."):
            self.is_due = False
            if is_watched(console := Console(stderr=True)):
                console.print("Compiling kernels for this computer. Later runs will reuse them.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", CompilingNotice())
