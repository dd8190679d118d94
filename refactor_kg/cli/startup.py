"""Importing torch and PyG without the garbage collector's help."""

import atexit
import gc
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

HEAVY = "refactor_kg.tasks"


def with_quick_start(command: Callable[..., None]) -> Callable[..., None]:
    """Import the library when `command` runs, and so not for `--help`."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        if HEAVY not in sys.modules and gc.isenabled():
            _import_for_good()
        command(**arguments)

    return run


def _import_for_good() -> None:
    """Modules are never garbage, yet searching them as they load and at exit takes seconds."""
    gc.disable()
    try:
        import_module(HEAVY)
    finally:
        gc.freeze()
        gc.enable()
    if "triton" in sys.modules:  # At exit, it reports those of its objects that are left as leaks.
        atexit.register(gc.unfreeze)
