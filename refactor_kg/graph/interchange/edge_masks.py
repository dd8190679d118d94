"""Which edges to read, where a PyG data set keeps its splits as masks over one list of edges."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from refactor_kg.errors import InputError, warn
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import quote

_SPLIT_MASK = re.compile(r"(?:\w*edge_)?(train|val|valid|test)_(?:\w*edge_)?mask")


def in_split(
    table: FactTable,
    stores: Sequence[tuple[Any, int]],
    mask: str | None,
    num_nodes: int | None = None,
) -> FactTable:
    """The facts that the attribute `mask` marks; by default, those that aren't held out.

    Args:
        stores: The PyG storages whose edges make up `table`, each with its number of edges.
        num_nodes: For a storage that has the nodes' attributes too.
    """
    if mask is not None:
        return table[_marked(stores, mask)]
    is_training = torch.cat([_is_training(*store, num_nodes) for store in stores])
    # Edges that are all held out are a split that has been cut out already.
    if is_training.all() or not is_training.any():
        return table
    warn(
        f"Left out {int((~is_training).sum()):,} edges that masks hold out from training. "
        'Read them with mask="val_mask" or mask="test_mask".'
    )
    return table[is_training]


def _marked(stores: Sequence[tuple[Any, int]], key: str) -> Tensor:
    if not isinstance(key, str) or not any(key in store for store, _ in stores):
        raise InputError(f'mask must name a mask of the edges, like "test_mask", not {quote(key)}.')
    return torch.cat(
        [
            _edge_mask(store, key, count) if key in store else torch.zeros(count, dtype=torch.bool)
            for store, count in stores
        ]
    )


def _is_training(store: Any, num_edges: int, num_nodes: int | None) -> Tensor:
    is_training = torch.ones(num_edges, dtype=torch.bool)
    for key, value in store.items():
        if (named := _SPLIT_MASK.fullmatch(key)) and _is_of_edges(key, value, num_edges, num_nodes):
            marked = _edge_mask(store, key, num_edges)
            is_training &= marked if named[1] == "train" else ~marked
    return is_training


def _is_of_edges(key: str, mask: Any, num_edges: int, num_nodes: int | None) -> bool:
    if num_nodes is None or "edge" in key:
        return True
    if len(mask) == num_edges == num_nodes:
        raise InputError(
            f"There are as many nodes as edges, so {key} could mark either. Rename it to "
            f"edge_{key} if it marks edges, or delete it if it marks nodes."
        )
    return len(mask) == num_edges


def _edge_mask(store: Any, key: str, num_edges: int) -> Tensor:
    mask = torch.as_tensor(store[key]).cpu()
    if mask.shape != (num_edges,) or not ((mask == 0) | (mask == 1)).all():
        raise InputError(f"{key} must hold one truth value for each of {num_edges} edges.")
    return mask.bool()
