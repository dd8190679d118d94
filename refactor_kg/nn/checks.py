"""What layers check before they index anything.

Torch's own checks come too late: a negative index wraps, arithmetic can turn a bad id into a good
one, and on CUDA or in compiled code a failed check can end the process.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, Index

from refactor_kg.ops.messages.hypergraph import check_range


def check_states(x: Tensor, channels: int | None) -> None:
    """`channels=None` admits any width, and a vector."""
    if x is None:
        raise TypeError("x must be a tensor, got None; a graph without features needs embeddings")
    if not isinstance(x, Tensor):
        raise TypeError(
            f"x must be one tensor for all nodes, got a {type(x).__name__}; "
            "for a HeteroData, pass the tensors of to_homogeneous()"
        )
    if x.dim() not in (1, 2) or (channels is not None and x.shape[1:] != (channels,)):
        raise ValueError(f"x must be [nodes, {channels or 'channels'}], got {list(x.shape)}")


def check_length(size: int, **vectors: Tensor | None) -> None:
    for name, vector in vectors.items():
        if vector is not None and vector.shape != (size,):
            raise ValueError(f"{name} must be [{size}], got {list(vector.shape)}")


def checked_arities(arity: int | Sequence[int], num_relations: int) -> list[int]:
    arities = [arity] * num_relations if isinstance(arity, int) else list(map(int, arity))
    if len(arities) != num_relations or min(arities, default=1) < 1:
        raise ValueError(f"arity must be positive, for each of {num_relations} relations")
    return arities


def checked_edges(
    edge_index: Tensor, edge_type: Tensor, arity: int, num_nodes: int, num_types: int
) -> tuple[Tensor, Tensor]:
    if edge_type.dim() != 1 or edge_index.shape != (arity, edge_type.size(0)):
        raise ValueError(
            f"expected edge_index [{arity}, edges] and edge_type [edges], "
            f"got {list(edge_index.shape)} and {list(edge_type.shape)}"
        )
    return checked_ids(edge_index, "node", num_nodes), checked_ids(edge_type, "type", num_types)


def checked_ids(ids: Tensor, what: str, bound: int) -> Tensor:
    """As plain int64. Use the result, or `torch.compile` drops the check."""
    if isinstance(ids, EdgeIndex | Index):
        ids = ids.as_tensor()
    if torch.compiler.is_compiling():
        return _compiled_check(ids, what, bound).long()
    check_range(ids, what, bound)
    return ids.long()


@torch.library.custom_op("refactor_kg::checked_ids", mutates_args=())
def _compiled_check(ids: Tensor, what: str, bound: int) -> Tensor:
    check_range(ids, what, bound)
    return ids.clone(memory_format=torch.contiguous_format)


@_compiled_check.register_fake
def _checked_shape(ids: Tensor, what: str, bound: int) -> Tensor:
    return ids.new_empty(ids.shape)
