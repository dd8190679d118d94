import threading
import weakref

import numba
import numpy as np
import pytest

from refactor_kg.ops.compiling.threads import compiled, in_parts, share


@compiled
def total(values, part, parts):
    start, end = share(len(values), part, parts)
    if start == end:
        raise ValueError("nothing to add")
    result = 0
    for item in range(start, end):
        result += values[item]
    return result


class Meeting:
    """Stands for a kernel whose parts end only if they run at the same time."""

    def entry_for(self, *arguments):
        barrier = threading.Barrier(2, timeout=60)
        return lambda part, parts: (barrier.wait(), threading.get_ident())[1]


def test_results_come_in_the_order_of_the_parts():
    assert in_parts(total, 1, np.arange(6)) == [15]
    assert in_parts(total, 3, np.arange(6)) == [1, 5, 9]


def test_an_error_in_any_part_reaches_the_caller():
    with pytest.raises(ValueError, match="nothing to add"):
        in_parts(total, 3, np.arange(2))
    assert in_parts(total, 2, np.arange(2)) == [0, 1]


def test_the_arguments_are_freed_without_the_garbage_collector():
    in_parts(total, 2, np.arange(6))
    in_parts(total, 2, values := np.arange(6))
    watched = weakref.ref(values)
    del values
    assert watched() is None


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")
def test_parts_run_at_the_same_time():
    assert len(set(in_parts(Meeting(), 2))) == 2
