"""Fused kernels for dense tensors."""
