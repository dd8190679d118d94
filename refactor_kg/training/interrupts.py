"""Ctrl-C as a request to stop training at the end of a step."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from refactor_kg.ops.distributed import Shard
from refactor_kg.training.history import History
from refactor_kg.training.progress import logger


class _State(threading.local):
    has_trained = False
    requested = False


_state = _State()


def stop_requested(shard: Shard) -> bool:
    """Ask after each training step. If one process is asked to stop, all are."""
    return stop_and_clock(0.0, shard)[0]


def stop_and_clock(spent: float, shard: Shard) -> tuple[bool, float]:
    """`stop_requested`, and the most that any process has `spent`, in one exchange."""
    _state.has_trained = True
    most = shard.highest(math.inf if _state.requested else spent)
    if most < math.inf:
        return False, most
    _state.requested = True
    return True, 0.0


def was_interrupted() -> bool:
    """As far as this process knows."""
    return _state.requested


def warn_if_interrupted(history: History) -> None:
    if history.stopped_by == "interrupt":
        logger.warning("Interrupted: keeping the best model so far. Ctrl-C again aborts.")


@contextmanager
def graceful_interrupts() -> Iterator[None]:
    """Within it, Ctrl-C raises only the second time, or while there is no model to keep yet."""
    is_main = threading.current_thread() is threading.main_thread()
    is_ours = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    _state.has_trained = False
    if is_ours:
        signal.signal(signal.SIGINT, _request_stop)
    try:
        yield
    finally:
        _state.requested = False
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _request_stop(*_: object) -> None:
    if _state.requested or not _state.has_trained:
        raise KeyboardInterrupt
    _state.requested = True
