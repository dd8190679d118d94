"""Tells PyG's explainers how far the layers reach.

`PGExplainer` and `GraphMaskExplainer` give 0 to whatever has no directed path to the explained
node. These layers send messages both ways, and ReFactor's softmax reaches every node. A layer can't
say so: PyG reads only the number of layers and the first one's `flow`, which is one direction. So
the algorithms that use that private rule get an override, which defers to it for all other models.

Importing reads nothing private, so a change in PyG can break only these explanations.
`tests/nn/test_pyg_suite.py` says when one does.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.explain import (
    AttentionExplainer,
    ExplainerAlgorithm,
    GraphMaskExplainer,
    PGExplainer,
)
from torch_geometric.nn import MessagePassing

from refactor_kg.nn.conv.fused import FusedMessagePassing

ALGORITHMS = AttentionExplainer, GraphMaskExplainer, PGExplainer


def extend_explainers() -> None:
    for algorithm in ALGORITHMS:
        algorithm._get_hard_masks = staticmethod(_hard_masks)


def _hard_masks(model: nn.Module, *args: Any, **kwargs: Any) -> tuple[Tensor | None, Tensor | None]:
    is_ours = any(isinstance(module, FusedMessagePassing) for module in model.modules())
    return (reach if is_ours else ExplainerAlgorithm._get_hard_masks)(model, *args, **kwargs)


def reach(
    model: nn.Module, node_index: int | Tensor | None, edge_index: Tensor, num_nodes: int
) -> tuple[Tensor | None, Tensor | None]:
    """Masks of the nodes and of the columns that can change these nodes' output."""
    if node_index is None:
        return None, None  # All of them.
    layers = [module for module in model.modules() if isinstance(module, MessagePassing)]
    nodes = torch.ones(num_nodes, dtype=torch.bool, device=edge_index.device)
    edges = nodes.new_ones(edge_index.size(1))
    if all(layer.is_local for layer in layers if isinstance(layer, FusedMessagePassing)):
        nodes = torch.zeros_like(nodes)
        nodes[node_index] = True
        for _ in layers:
            edges = nodes[edge_index].any(0)
            nodes[edge_index[:, edges]] = True
    return nodes, edges
