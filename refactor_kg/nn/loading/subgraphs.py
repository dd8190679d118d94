"""From a graph's `Data` to facts, and from a sample of them back to a `Data`."""

import re
from dataclasses import replace

import torch
from torch import Tensor
from torch.utils.data import Dataset
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.hypergraph_data import HyperGraphData

from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.mirrors import Units
from refactor_kg.facts.numbering import first_occurrences
from refactor_kg.nn.checks import checked_edges
from refactor_kg.nn.conv.hyperedges import Slots
from refactor_kg.nn.loading.sampler import FactSampler


class Subgraphs(Dataset[Data]):
    """`FactLoader`'s batches, by their facts and seed. Workers share its tensors."""

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: list[int],
        num_negatives: int,
        hide_mirrors: bool,
    ) -> None:
        tensors, self.num_nodes = _tensors(data)
        self.prefix = "hyperedge" if "hyperedge_index" in tensors else "edge"
        index, kind = (tensors.pop(f"{self.prefix}_{end}", None) for end in ("index", "type"))
        if index is None:
            raise ValueError("data must have an edge_index or a hyperedge_index")
        read = _edges if self.prefix == "edge" else _hyperedges
        facts, self.width = read(index, kind, self.num_nodes), index.size(0)
        self.num_neighbors, self.num_negatives = num_neighbors, num_negatives
        self.sampler = FactSampler(facts, self.num_nodes)
        units = Units.of(facts) if hide_mirrors else Units.singles(len(facts))
        rank = AnswerIndex(facts).places(facts)  # The same for a fact and its repeats.
        self.hidden_together = Units(units.leader[first_occurrences(rank, len(facts))[rank]])
        self.of_nodes, self.of_facts = {}, {}
        for name, value in tensors.items():
            if "label" in name and "edge" in name:  # Another loader's questions, not this graph's.
                continue
            # As in PyG, the name decides if there are as many facts as nodes.
            if len(value) == len(facts) and ("edge" in name or len(facts) != self.num_nodes):
                self.of_facts[name] = value
            elif len(value) == self.num_nodes and "edge" not in name:
                self.of_nodes[name] = value

    def __getitem__(self, request: tuple[list[int], int]) -> Data:
        ids, generator = torch.tensor(request[0]), torch.Generator().manual_seed(request[1])
        own, hidden = self.sampler.facts[ids], self.hidden_together.members(ids)[1]
        negatives = torch.randint(self.num_nodes, (self.num_negatives,), generator=generator)
        seeds = torch.cat([own.member, negatives])
        near = self.sampler.sample(seeds, self.num_neighbors, hidden, generator)
        batch = Data(num_nodes=len(near.node))
        for rows, tensors in ((near.node, self.of_nodes), (near.fact, self.of_facts)):
            batch.update({name: value.index_select(0, rows) for name, value in tensors.items()})
        own = replace(own, member=near.places(own.member))
        for name, table in ((self.prefix, near.table), (f"{self.prefix}_label", own)):
            batch[f"{name}_index"], batch[f"{name}_type"] = self._index(table), table.relation
        batch.n_id, batch.e_id, batch.input_id = near.node, near.fact, ids
        batch.negative_index = near.places(negatives)
        return batch

    def _index(self, table: FactTable) -> Tensor:
        if self.prefix == "edge":
            return table.member.view(-1, self.width).t().contiguous()
        return torch.stack([table.member, table.slot_facts()[0]])


def _tensors(data: Data | HeteroData) -> tuple[dict[str, Tensor], int]:
    """Those with rows, on the CPU; and the number of nodes."""
    if isinstance(data, HeteroData):
        data = data.to_homogeneous()
    elif hasattr(data, "to_pyg"):
        data = data.to_pyg()
    if not isinstance(data, Data):
        raise TypeError(
            f"data must be a Data, a HeteroData or a KnowledgeGraph, got a {type(data).__name__}"
        )
    tensors = {
        name: value.cpu()
        for name, value in data.to_dict().items()
        if isinstance(value, Tensor) and value.dim()
    }
    if isinstance(data, HyperGraphData):  # Its edge_index pairs nodes with hyperedges.
        tensors = {
            re.sub("(?<!hyper)edge", "hyperedge", name): value for name, value in tensors.items()
        }
    if data.num_nodes is None:
        raise ValueError("data must have num_nodes or x")
    return tensors, data.num_nodes


def _edges(index: Tensor, kind: Tensor | None, num_nodes: int) -> FactTable:
    kind = torch.zeros(index.size(-1), dtype=torch.long) if kind is None else kind
    index, kind = checked_edges(index, kind, index.size(0), num_nodes, _count(kind))
    return FactTable.from_rows(kind, index.t())


def _hyperedges(index: Tensor, kind: Tensor | None, num_nodes: int) -> FactTable:
    kind = torch.zeros(_count(index[-1]), dtype=torch.long) if kind is None else kind
    slots = Slots.of(index, kind, num_nodes, _count(kind))
    if len(empty := (slots.ptr.diff() == 0).nonzero()):
        raise ValueError(f"hyperedge {int(empty[0])} has no member in hyperedge_index")
    return FactTable(kind.long(), slots.ptr, slots.member)


def _count(ids: Tensor) -> int:
    return int(ids.max()) + 1 if ids.numel() else 0
