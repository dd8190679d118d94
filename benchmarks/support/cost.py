"""The time and peak memory of a call or a process, on Linux with glibc."""

import ctypes
import gc
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_OWN = Path("/proc/self")
# A child's `ru_maxrss` starts from its parent's size, so a new process reports its own peak.
_REPORT = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(call: Callable[[], object], cpu_time: bool) -> Cost:
    """Memory is the rise of the resident high-water mark, which is reset after returning all freed
    memory to the system. So it leaves out the call's inputs, and includes its result."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    (_OWN / "clear_refs").write_text("5")
    clock, before = time.process_time if cpu_time else time.perf_counter, _own_peak()
    start = clock()
    call()
    return Cost(clock() - start, _own_peak() - before)


def cost_of_process(code: str, cpu_time: bool) -> Cost:
    """Of a new Python process, from its start to its end."""
    clock = (lambda: sum(os.times()[2:4])) if cpu_time else time.perf_counter
    start, command = clock(), [sys.executable, "-c", f"{_REPORT}\n{code}"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Cost(clock() - start, _peak_in(printed))


def peak_kilobytes() -> int:
    """Of this process, since its start."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _own_peak() -> float:
    return _peak_in((_OWN / "status").read_text())


def _peak_in(status: str) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[-1]) / 1024
