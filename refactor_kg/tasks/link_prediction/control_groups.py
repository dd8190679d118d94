"""The memory limits that Linux's control groups, and so containers, put on this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

ROOT = Path("/")
_LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}


def memory_limits() -> Iterator[int]:
    """In bytes, of the process's own group and of each one above it."""
    for file in _limit_files():
        with suppress(OSError, ValueError):  # The group has no such file, or it says "max".
            yield int(file.read_text())


def _limit_files() -> Iterator[Path]:
    groups = dict(_own_groups())
    for line in _lines("mountinfo"):
        mount, _, system = line.partition(" - ")
        (top, folder), version = mount.split()[3:5], system.split()[0]
        # A container's mount shows only the groups from `top` down.
        if version in groups and groups[version].is_relative_to(top):
            own = groups[version].relative_to(top)
            for group in (own, *own.parents):
                yield ROOT / folder.lstrip("/") / group / _LIMIT_FILES[version]


def _own_groups() -> Iterator[tuple[str, PurePosixPath]]:
    for line in _lines("cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            yield "cgroup" if controllers else "cgroup2", PurePosixPath(group)


def _lines(name: str) -> list[str]:
    try:
        text = (ROOT / "proc/self" / name).read_text(errors="surrogateescape")
    except OSError:  # This isn't Linux.
        return []
    return [line for line in text.split("\n") if line]
