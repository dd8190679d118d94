"""Progress on stderr: a bar in terminals and notebooks, and log records everywhere."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from refactor_kg.ops.distributed import Shard

logger = logging.getLogger("refactor_kg")

_SECONDS_BETWEEN_LINES, FIRST_ESTIMATE_SECONDS, _MOST_SILENT_SECONDS = 5, 10, 60


class Reporter(event.Listener):
    """The pace counts from the first report after a kernel last compiled, as start-up is slow."""

    def __init__(self, bar: Progress, title: str) -> None:
        self._bar, self._title = bar, title
        self._logged_at, self._estimate_due = -math.inf, math.inf
        self._paced_from: tuple[float, float] | None = None  # A time, and the progress by then.
        self._task = bar.add_task(title, total=1.0, status="")

    def on_start(self, compiling: event.Event) -> None:
        pass

    def on_end(self, compiling: event.Event) -> None:
        self._paced_from = None

    def advance_to(self, progress: float) -> None:
        self._bar.update(self._task, completed=progress)
        now, paced_from = time.monotonic(), self._paced_from
        if paced_from is None:
            self._paced_from, self._estimate_due = (now, progress), now + FIRST_ESTIMATE_SECONDS
            return
        start, done = paced_from
        if self._bar.disable and done < progress < 1 and now > self._estimate_due:
            self._estimate_due = now + _MOST_SILENT_SECONDS
            left = duration((now - start) * (1 - progress) / (progress - done))
            logger.info("%s: %.0f%%, about %s left", self._title, 100 * progress, left)

    def status(self, text: str) -> None:
        self._bar.update(self._task, status=text)
        if self._bar.disable and time.monotonic() > self._logged_at + _SECONDS_BETWEEN_LINES:
            self._logged_at = time.monotonic()
            logger.info("%s: %s", self._title, text)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(2, round(seconds))} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


def announce(text: str) -> None:
    """Where a bar would be seen, or else in the log."""
    if is_watched(console := Console(stderr=True)):
        console.print(text, markup=False, highlight=False)
    else:
        logger.info("%s", text)


def is_watched(console: Console) -> bool:
    return Shard.current().is_first and (console.is_terminal or console.is_jupyter)


@contextmanager
def reporting(title: str) -> Iterator[Reporter]:
    console = Console(stderr=True)
    with (
        Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[status]}"),
            console=console,
            disable=not is_watched(console),
            redirect_stdout=False,
            refresh_per_second=4,
        ) as bar,
        event.install_listener("numba:compile", reporter := Reporter(bar, title)),
    ):
        yield reporter
