"""Progress on stderr: a bar in terminals and notebooks, and log records everywhere."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from refactor_kg.ops import processes

logger = logging.getLogger("refactor_kg")

_SECONDS_BETWEEN_LINES, _FIRST_ESTIMATE_SECONDS, _MOST_SILENT_SECONDS = 5, 10, 60


class Reporter:
    def __init__(self, bar: Progress, title: str) -> None:
        self._bar, self._title = bar, title
        self._logged_at, self._start = -math.inf, time.monotonic()
        self._estimate_due = self._start + _FIRST_ESTIMATE_SECONDS
        self._task = bar.add_task(title, total=1.0, status="")

    def advance_to(self, progress: float) -> None:
        self._bar.update(self._task, completed=progress)
        if (
            self._bar.disable
            and 0 < progress < 1
            and (now := time.monotonic()) > self._estimate_due
        ):
            self._estimate_due = now + _MOST_SILENT_SECONDS
            left = duration((now - self._start) * (1 - progress) / progress)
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
    if _is_watched(console := Console(stderr=True)):
        console.print(text, markup=False, highlight=False)
    else:
        logger.info("%s", text)


def _is_watched(console: Console) -> bool:
    return processes.rank() == 0 and (console.is_terminal or console.is_jupyter)


@contextmanager
def reporting(title: str) -> Iterator[Reporter]:
    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}"),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[status]}"),
        console=console,
        disable=not _is_watched(console),
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        yield Reporter(bar, title)
