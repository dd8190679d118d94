"""Kinds of `Data` that keep facts whole where PyG slices, batches or merges edges."""

import copy
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.storage import GlobalStorage
from torch_geometric.utils import lexsort

from refactor_kg.errors import InputError
from refactor_kg.facts.fact_table import FactTable, offsets


class TripleData(Data):
    """A `Data` whose edges of different relations are never merged into one.

    `ToUndirected` adds up all attributes of the edges that it merges, and has no hook. So
    `edge_count` is an attribute of ones, and its sum shows the storage what has happened.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.__dict__["_store"] = _TypedEdges(self.to_dict(), _parent=self)

    def coalesce(self) -> Self:
        """Sorted, with one edge for each fact."""
        if "edge_type" not in self:
            return super().coalesce()
        keys = torch.cat([self.edge_type[None], self.edge_index.flip(0)])
        order = lexsort(list(keys))
        is_first = torch.ones_like(order, dtype=torch.bool)
        is_first[1:] = keys[:, order].diff().any(0)
        return self.edge_subgraph(order[is_first])


class _TypedEdges(GlobalStorage):
    def __setitem__(self, key: str, value: Any) -> None:
        if key == "edge_count" and value is not None and (is_merged := value > 1).any():
            # Only zeros add up to the type that they had.
            if "edge_type" in self and self["edge_type"][is_merged].any():
                raise InputError(
                    "This would merge edges between the same nodes and add up their edge_type, "
                    "which makes facts of other relations. To add reversed edges, append "
                    "edge_index.flip(0) and a type for each. To ignore the relations, first "
                    "del data.edge_type."
                )
            value = torch.ones_like(value)
        super().__setitem__(key, value)


class HypergraphData(Data):
    """A `Data` whose edges are the hyperedges of `hyperedge_index` (node, hyperedge)."""

    @property
    def num_edges(self) -> int:
        return len(self.hyperedge_type)

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "hyperedge_index":
            return value.new_tensor([[self.num_nodes], [self.num_edges]])
        return super().__inc__(key, value, *args, **kwargs)

    def subgraph(self, subset: Tensor) -> Self:
        """These nodes, as ids or a mask, and the hyperedges that have no other member."""
        node, hyperedge = self.hyperedge_index
        kept = torch.arange(self.num_nodes, device=node.device)[subset]
        new_id = node.new_full((self.num_nodes,), -1)
        new_id[kept] = torch.arange(len(kept), device=node.device)
        num_outside = hyperedge[new_id[node] < 0].bincount(minlength=self.num_edges)
        inside = self.edge_subgraph(num_outside == 0)
        node, hyperedge = inside.hyperedge_index
        data = Data.subgraph(inside._without_index(), subset)
        data.hyperedge_index = torch.stack([new_id[node], hyperedge])
        return data

    def edge_subgraph(self, subset: Tensor) -> Self:
        """These hyperedges, as ids or a mask, and all nodes."""
        node, hyperedge = self.hyperedge_index
        table = hyperedge_table(node, hyperedge, self.hyperedge_type)[subset]
        data = Data.edge_subgraph(self._without_index(), subset)
        data.hyperedge_index = hyperedge_index(table)
        return data

    def _without_index(self) -> Self:
        """PyG would take the index's columns for the edges. It slices the rest correctly."""
        data = copy.copy(self)
        del data.hyperedge_index
        return data


def hyperedge_index(table: FactTable) -> Tensor:
    return torch.stack([table.member, table.slot_facts()[0]])


def hyperedge_table(member: Tensor, fact: Tensor, relation: Tensor) -> FactTable:
    """From the two rows of a `hyperedge_index`, in which hyperedges may be interleaved."""
    arity = fact.bincount(minlength=len(relation))
    return FactTable(relation, offsets(arity), member[fact.argsort(stable=True)])
