"""What every Numba kernel needs: threads, a cache, SIMD values and autograd."""
