"""Tells PyG's explainers how far the layers reach.

`PGExplainer` and `GraphMaskExplainer` give 0 to whatever has no directed path to the explained
node. These layers send messages both ways, and ReFactor's softmax reaches every node. PyG has no
way for a layer to say so, so its rule is replaced, for models that contain one of these layers.
"""

import torch
from torch import Tensor, nn
from torch_geometric.explain import ExplainerAlgorithm
from torch_geometric.nn import MessagePassing

from refactor_kg.nn.conv.fused import FusedMessagePassing

_directed_reach = ExplainerAlgorithm._get_hard_masks


def reach(
    model: nn.Module, node_index: int | Tensor | None, edge_index: Tensor, num_nodes: int
) -> tuple[Tensor | None, Tensor | None]:
    """Masks of the nodes and of the columns that can change these nodes' output."""
    layers = [module for module in model.modules() if isinstance(module, MessagePassing)]
    fused = [layer for layer in layers if isinstance(layer, FusedMessagePassing)]
    if node_index is None or not fused:
        return _directed_reach(model, node_index, edge_index, num_nodes)
    nodes = torch.ones(num_nodes, dtype=torch.bool, device=edge_index.device)
    edges = nodes.new_ones(edge_index.size(1))
    if all(layer.is_local for layer in fused):
        nodes = torch.zeros_like(nodes)
        nodes[node_index] = True
        for _ in layers:
            edges = nodes[edge_index].any(0)
            nodes[edge_index[:, edges]] = True
    return nodes, edges


def extend_explainers() -> None:
    ExplainerAlgorithm._get_hard_masks = staticmethod(reach)
