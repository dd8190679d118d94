import pytest
import torch
from torch.testing import assert_close

from refactor_kg.training.optimizers import LazyAdagrad, LazyAdam, RowAdagrad, read_rows


@pytest.mark.parametrize(
    ("lazy", "for_table", "for_vector", "is_sparse_there"),
    [
        (LazyAdam, torch.optim.SparseAdam, torch.optim.Adam, True),
        (LazyAdagrad, torch.optim.Adagrad, torch.optim.Adagrad, False),
    ],
)
def test_lazy_steps_are_torchs_for_sparse_and_dense_gradients(
    lazy, for_table, for_vector, is_sparse_there
):
    torch.manual_seed(0)
    start = torch.randn(9, 4), torch.randn(4)
    ours, theirs = ([tensor.clone().requires_grad_() for tensor in start] for _ in range(2))
    optimizers = lazy(ours, 0.1), for_table(theirs[:1], 0.1), for_vector(theirs[1:], 0.1)
    for _ in range(8):
        rows = torch.randperm(8)[:3]
        for (table, vector), sparse in ((ours, True), (theirs, is_sparse_there)):
            (read_rows(table, rows, sparse) - vector).square().sum().backward()
            assert table.grad.is_sparse == sparse
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    assert torch.equal(ours[0][8], start[0][8])


def test_row_adagrad_takes_the_same_steps_from_sparse_and_dense_gradients():
    tables = [torch.nn.Embedding.from_pretrained(torch.ones(4, 2), False, sparse=s) for s in (0, 1)]
    for table in tables:
        table.sparse, optimizer = bool(table.sparse), RowAdagrad(table.parameters(), 0.5)
        for _ in range(2):
            optimizer.zero_grad()
            (table(torch.tensor([2])) @ torch.tensor([3.0, 4.0])).sum().backward()
            optimizer.step()
        expected = torch.ones(4, 2)
        expected[2] -= 0.5 * (1 + 0.5**0.5) * torch.tensor([0.6, 0.8])
        assert_close(table.weight.data, expected)
