"""Checking ids that come from outside, because the kernels that use them check no bounds."""

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts.fact import MAX_ARITY
from refactor_kg.facts.fact_table import FactTable


def check_ids(table: FactTable, num_entities: int, num_relations: int, arity: Tensor) -> None:
    _check_range(table.member, "Entity ids", 0, num_entities - 1)
    _check_range(table.relation, "Relation ids", 0, num_relations - 1)
    _check_range(table.ptr, "Fact offsets", 0, len(table.member))
    _check_range(arity, "Arities", 1, MAX_ARITY)
    if len(arity) != num_relations:
        raise InputError(f"There are {num_relations} relations, but {len(arity)} arities.")
    if len(table.ptr) != len(table) + 1 or table.ptr[0] != 0 or table.ptr[-1] != len(table.member):
        raise InputError("The fact offsets don't divide the entity ids among the facts.")
    if not torch.equal(table.arity, arity.to(table.relation.device)[table.relation]):
        raise InputError("A fact's number of entities differs from its relation's arity.")


def check_features(x: Tensor, num_entities: int) -> None:
    if not isinstance(x, Tensor) or x.dim() != 2 or len(x) != num_entities:
        raise InputError(f"x must be a matrix with a row for each of {num_entities} entities.")
    if not x.is_floating_point() or not x.isfinite().all():
        raise InputError("x must hold finite floating-point numbers.")


def _check_range(values: Tensor, what: str, lowest: int, highest: int) -> None:
    if not isinstance(values, Tensor) or values.dtype != torch.long or values.dim() != 1:
        raise InputError(f"{what} must be a one-dimensional tensor of 64-bit integers.")
    if len(values) and not all(lowest <= int(end) <= highest for end in values.aminmax()):
        raise InputError(f"{what} must be from {lowest} to {highest}.")


def as_ids(values: object, what: str, count: int | None = None) -> Tensor:
    """Another library's ids, below `count`, as a plain CPU tensor of 64-bit integers."""
    is_whole = isinstance(values, Tensor) and not (
        values.is_floating_point() or values.is_complex()
    )
    if not isinstance(values, Tensor) or not is_whole or values.dim() != 1:
        raise InputError(f"{what} must be a tensor of whole numbers, one for each edge.")
    ids = values.to("cpu", torch.long, copy=True)
    if count is not None:
        _check_range(ids, what, 0, count - 1)
    elif len(ids) and ids.min() < 0:
        raise InputError(f"{what} can't hold a negative number.")
    return ids


def as_features(x: object, num_entities: int) -> Tensor | None:
    """PyG's `x`, which may be sparse, whole numbers or one number a node, as a dense matrix."""
    if x is None:
        return None
    matrix = torch.as_tensor(x).detach().to_dense().to("cpu", copy=True)
    matrix = matrix[:, None] if matrix.dim() == 1 else matrix
    matrix = matrix if matrix.is_floating_point() else matrix.float()
    check_features(matrix, num_entities)
    return matrix
