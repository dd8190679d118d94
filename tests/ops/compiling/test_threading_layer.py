import os
import subprocess
import sys

import pytest

from refactor_kg.ops.compiling import threading_layer

# The file alone, because importing torch would take seconds.
PROGRAM = """
import numba, runpy, sys
exec(sys.argv[3])
runpy.run_path(sys.argv[1])["prefer_safe_layer"](platform=sys.argv[2])
print(numba.config.THREADING_LAYER_PRIORITY[0])
numba.get_num_threads()
print(numba.threading_layer())
"""


def layers(platform, setup="", **variables):
    """The layer that is preferred, and the one that starts."""
    clean = {name: value for name, value in os.environ.items() if "THREADING_LAYER" not in name}
    command = sys.executable, "-c", PROGRAM, threading_layer.__file__, platform, setup
    return subprocess.check_output(command, env=clean | variables, text=True).split()


def test_only_macos_gets_the_workqueue():
    assert layers("darwin") == ["workqueue", "workqueue"]
    assert layers("linux")[0] == "tbb"


def test_a_users_priority_stays():
    assert layers("darwin", NUMBA_THREADING_LAYER_PRIORITY="tbb omp workqueue")[0] == "tbb"
    assert layers("darwin", "numba.config.THREADING_LAYER_PRIORITY.sort()")[0] == "omp"


def test_a_layer_chosen_by_name_wins():
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    assert layers("darwin", NUMBA_THREADING_LAYER="omp")[1] == "omp"
