"""A graph as the tensors that PyG's layers, loaders and transforms expect."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from refactor_kg.data.fact_table import FactTable


class HypergraphData(Data):
    """A `Data` whose `hyperedge_index` (node, hyperedge) is shifted row by row in a batch."""

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "hyperedge_index":
            return value.new_tensor([[self.num_nodes], [len(self.hyperedge_type)]])
        return super().__inc__(key, value, *args, **kwargs)


def to_pyg(table: FactTable, arity: Tensor, num_nodes: int, x: Tensor | None) -> Data:
    relation = table.relation.clone()
    if (arity == 2).all():
        edge_index = torch.stack([table.member[0::2], table.member[1::2]])
        return Data(x=x, edge_index=edge_index, edge_type=relation, num_nodes=num_nodes)
    index = torch.stack([table.member, table.slot_facts()[0]])
    return HypergraphData(x=x, hyperedge_index=index, hyperedge_type=relation, num_nodes=num_nodes)
