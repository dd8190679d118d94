import torch
from torch.nn.functional import embedding
from torch.testing import assert_close

from refactor_kg.training.optimizers import RowAdam


def test_it_is_adam_for_dense_gradients_and_sparse_adam_for_sparse_ones():
    torch.manual_seed(0)
    start = torch.randn(9, 4), torch.randn(4)
    ours, theirs = ([tensor.clone().requires_grad_() for tensor in start] for _ in range(2))
    optimizers = (
        RowAdam(ours, 0.1),
        torch.optim.SparseAdam(theirs[:1], 0.1),
        torch.optim.Adam(theirs[1:], 0.1),
    )
    for _ in range(8):
        rows = torch.randperm(8)[:3]
        for table, vector in (ours, theirs):
            (embedding(rows, table, sparse=True) - vector).square().sum().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    assert torch.equal(ours[0][8], start[0][8])
