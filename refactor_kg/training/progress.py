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

_SECONDS_BETWEEN_LINES = 5


class Reporter:
    def __init__(self, bar: Progress, title: str) -> None:
        self._bar, self._title = bar, title
        self._logged_at = -math.inf
        self._task = bar.add_task(title, total=1.0, status="")

    def advance_to(self, progress: float) -> None:
        self._bar.update(self._task, completed=progress)

    def status(self, text: str) -> None:
        self._bar.update(self._task, status=text)
        if self._bar.disable and time.monotonic() > self._logged_at + _SECONDS_BETWEEN_LINES:
            self._logged_at = time.monotonic()
            logger.info("%s: %s", self._title, text)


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
        disable=processes.rank() > 0 or not (console.is_terminal or console.is_jupyter),
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        yield Reporter(bar, title)
