"""`lanes.py` builds on internals of Numba and llvmlite. If an upgrade breaks it, start here."""

import llvmlite
import numba
import numpy as np
import pytest

from refactor_kg.ops.compiling import lanes

WIDTH = 32
BROKEN = (
    f"refactor_kg/ops/compiling/lanes.py doesn't work with Numba {numba.__version__} and llvmlite "
    f"{llvmlite.__version__}. Adapt it, or exclude these versions in setup.cfg"
)


def every_operation(like, x, out):
    zero = lanes.splat(0, like)
    lanes.prefetch(x, 1, 1, zero)
    left, right = lanes.load(x, 0, 1, zero), lanes.load(x, 1, 1, zero)
    lanes.store(out, 0, 0, left * right - lanes.splat(2, zero))
    lanes.accumulate(out, 1, 0, lanes.where_positive(left, right))
    left += right
    left *= right
    left -= right
    return lanes.lane_sum(left + right)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_this_numba_compiles_every_operation_to_simd(dtype):
    x = np.random.default_rng(0).integers(-9, 9, (2, 1 + WIDTH)).astype(dtype)
    out, kernel = np.ones((2, WIDTH), dtype), numba.njit(every_operation)  # Never from a cache.
    try:
        total = kernel((dtype(0),) * WIDTH, x, out)
    except Exception as error:
        raise AssertionError(BROKEN) from error
    left, right = x[:, 1:]
    assert np.array_equal(out, [left * right - 2, 1 + right * (left > 0)]), BROKEN
    assert total == ((left + right) * right).sum(), BROKEN
    assert f"<{WIDTH} x " in kernel.inspect_llvm(kernel.signatures[0]), BROKEN
