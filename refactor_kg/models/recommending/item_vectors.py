"""Unit vectors that are close for items with similar users and facts."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad

_SMOOTHING = 5  # Added to an item's degree, so that rare items don't take up the leading vectors.
_SPARE_VECTORS, _ITERATIONS = 16, 5
_ROUNDING = 1e-4  # An eigenvalue or a length far below this is rounding error.


def item_vectors(
    neighbours: sparse.csr_array,
    ranks: list[int],
    seed: int,
    advance_to: Callable[[float], None] = lambda _: None,
) -> Tensor:
    """`[items, sum(ranks)]` from `[users and entities, items]`: a unit vector for each rank.

    They are the leading eigenvectors of the two-step walk between items. Time and memory are
    linear in the items and in the edges.
    """
    neighbours = neighbours[np.diff(neighbours.indptr) > 1]
    rows = sparse.diags_array(np.diff(neighbours.indptr) ** -0.5)
    columns = sparse.diags_array((neighbours.sum(0) + _SMOOTHING) ** -0.5)
    walk = (rows @ neighbours @ columns).astype("f4")
    values, vectors = _leading(walk, max(ranks) + 1, seed, advance_to)
    values[0] = values[1]  # In a connected graph the first is popularity, and would drown the rest.
    # Each rank's weights fade to 0, so that near-equal eigenvalues at the cut don't matter.
    faded = [vectors[:, :rank] * (values[:rank] - values[rank]).sqrt() for rank in ranks]
    return torch.cat([part / (part.norm(dim=1, keepdim=True) + _ROUNDING) for part in faded], 1)


def _leading(
    walk: sparse.csr_array, count: int, seed: int, advance_to: Callable[[float], None]
) -> tuple[Tensor, Tensor]:
    """Eigenvalues and vectors of `walk.T @ walk` by subspace iteration, padded with zeros."""

    def stepped(vectors: Tensor) -> Tensor:
        return torch.from_numpy(walk.T @ (walk @ vectors.numpy()))

    generator = torch.Generator().manual_seed(seed)
    basis = torch.randn(walk.shape[1], count + _SPARE_VECTORS, generator=generator)
    for done in range(_ITERATIONS):
        advance_to(done / (_ITERATIONS + 1))
        basis = torch.linalg.qr(stepped(basis)).Q
    images = stepped(basis)
    values, rotation = (part.flip(-1) for part in torch.linalg.eigh(basis.T @ images))
    values = values.where(values > _ROUNDING, 0)
    # From the images, in which an item without neighbours is exactly zero.
    vectors = images @ (rotation / values.clamp(min=_ROUNDING))
    padding = 0, max(0, count - len(values))
    return pad(values, padding), pad(vectors, padding)
