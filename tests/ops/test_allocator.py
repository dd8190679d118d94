import ctypes
import platform

import pytest

import refactor_kg.ops  # noqa: F401  (Importing it sets the limits.)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_a_freed_block_comes_back_without_page_faults():
    resource, size = pytest.importorskip("resource"), 24 << 20

    def faults():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        blocks = [ctypes.create_string_buffer(size) for _ in range(2)]
        for block in blocks:
            ctypes.memset(block, 1, size)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    assert min(faults() for _ in range(4)) < 10
