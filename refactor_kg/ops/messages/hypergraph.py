"""A hypergraph, validated and sorted once so that messages can be passed over it many times."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from refactor_kg.ops.compiling.threads import compiled

MAX_INDEX = 2**31 - 1

# The columns of `Hypergraph.incidence`. A slot's partner is the next slot of its fact, cyclically:
# with it at hand, a fact of arity 2 needs no other look-up. The rest start at row FURTHER.
FACT, ARITY, POSITION, WEIGHT, PARTNER, PARTNER_WEIGHT, FURTHER = range(COLUMNS := 7)

_Prepared = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]
_Sorted = tuple[Tensor, Tensor, Tensor]  # `node_ptr`, `incidence` and `further`


class Hypergraph(NamedTuple):
    """Typed, ordered hyperedges, prepared for `pass_messages`. Build one with a `from_` method.

    Each hyperedge is a fact, and a slot is one position of one fact. A slot holds a node, and a
    weight id: the row of `weight` that scales the message to that node. The ids are checked and
    sorted once, so keep the result for every layer that runs on the same facts. It holds copies, so
    later changes to the caller's tensors can't put an index out of range.

    Attributes:
        ptr: `[facts + 1]`. Where each fact's slots start.
        slots: `[slots, 2]`. Each slot's node and weight id.
        node_ptr: `[nodes + 1]`. Where each node's rows of `incidence` start.
        incidence: `[slots, 7]`. For the kernels: the slots again, by node and then by fact.
        further: For the kernels: copied rows of `slots`, for the facts of three or more nodes.
        num_weights: The number of rows that `weight` must have.
        max_arity: No fact has more nodes than this.

    Example:
        >>> edge_index, edge_type = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 1])
        >>> graph = rk.ops.Hypergraph.from_rows(edge_index.t(), edge_type, 3, num_weights=2)
        >>> x, weight = torch.ones(3, 1), torch.tensor([[1.0], [10.0]])
        >>> rk.ops.pass_messages(graph, x, weight).tolist()
        [[1.0], [11.0], [10.0]]
    """

    ptr: Tensor
    slots: Tensor
    node_ptr: Tensor
    incidence: Tensor
    further: Tensor
    num_weights: int
    max_arity: int

    @classmethod
    def from_slots(
        cls,
        member: Tensor,
        ptr: Tensor,
        weight_id: Tensor,
        num_nodes: int,
        num_weights: int,
        max_arity: int | None = None,
    ) -> Hypergraph:
        """Prepare facts of mixed arity.

        Args:
            member: `[slots]`. Each slot's node.
            ptr: `[facts + 1]`. Fact `f` has the nodes `member[ptr[f] : ptr[f + 1]]`.
            weight_id: `[slots]`. Each slot's row of `weight`.
            num_nodes: The number of nodes.
            num_weights: The number of rows of `weight`.
            max_arity: A wider fact is an error. By default it is the arity of the widest.

        Returns:
            The hypergraph, on the device of `member`.

        Example:
            >>> member, ptr = torch.tensor([0, 1, 2, 2, 3]), torch.tensor([0, 3, 5])
            >>> graph = rk.ops.Hypergraph.from_slots(member, ptr, torch.arange(5), 4, num_weights=5)
            >>> graph.num_facts, graph.max_arity
            (2, 3)
        """
        if max_arity is None:
            max_arity = int(ptr.diff().max()) if len(ptr) > 1 else 0
        tensors: _Prepared = _prepare(member, ptr, weight_id, num_nodes, num_weights, max_arity)
        return cls(*tensors, num_weights, max_arity)

    @classmethod
    def from_rows(
        cls, member: Tensor, weight_id: Tensor, num_nodes: int, num_weights: int
    ) -> Hypergraph:
        """Prepare facts of one arity.

        Args:
            member: `[facts, arity]`. Each fact's nodes, such as `edge_index.t()`.
            weight_id: `[facts]` if a fact's slots share a row of `weight`, else `[facts, arity]`.
            num_nodes: The number of nodes.
            num_weights: The number of rows of `weight`.

        Returns:
            The hypergraph, on the device of `member`.
        """
        if member.dim() != 2 or weight_id.shape not in (member.shape, member.shape[:1]):
            raise ValueError(
                "expected members [facts, arity] and weight ids [facts] or [facts, arity], "
                f"got {list(member.shape)} and {list(weight_id.shape)}"
            )
        num_facts, arity = member.shape
        if weight_id.dim() == 1:
            weight_id = weight_id[:, None].expand(-1, arity)
        ptr = torch.arange(num_facts + 1, device=member.device) * arity
        member, weight_id = member.flatten(), weight_id.flatten()
        tensors: _Prepared = _prepare(member, ptr, weight_id, num_nodes, num_weights, arity)
        return cls(*tensors, num_weights, arity)

    def prefix(self, num_nodes: int, num_facts: int) -> Hypergraph:
        """Keep the first nodes and the first facts, without sorting again.

        Args:
            num_nodes: How many nodes to keep.
            num_facts: How many facts to keep. All their nodes must be among those kept.

        Returns:
            A hypergraph that shares this one's tensors.

        Example:
            >>> edges, edge_type = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, 0])
            >>> graph = rk.ops.Hypergraph.from_rows(edges, edge_type, 3, num_weights=1)
            >>> graph.prefix(num_nodes=2, num_facts=1).slots[:, 0].tolist()
            [0, 1]
        """
        if not (0 <= num_nodes <= self.num_nodes and 0 <= num_facts <= self.num_facts):
            raise IndexError(f"there is no prefix of {num_nodes} nodes and {num_facts} facts")
        num_slots = len(self.slots) if num_facts == self.num_facts else int(self.ptr[num_facts])
        first = unchecked_prefix(self, num_nodes, num_facts, num_slots)
        if num_nodes < self.num_nodes and (_values(first.slots)[:, 0] >= num_nodes).any():
            raise IndexError(f"the first {num_facts} facts reach past the first {num_nodes} nodes")
        return first

    @property
    def num_nodes(self) -> int:
        """The number of nodes, with those that are in no fact."""
        return self.node_ptr.size(0) - 1

    @property
    def num_facts(self) -> int:
        """The number of facts."""
        return self.ptr.size(0) - 1


def unchecked_prefix(
    graph: Hypergraph, num_nodes: int, num_facts: int, num_slots: int
) -> Hypergraph:
    """`Hypergraph.prefix` for sizes that are right by construction. It reads no tensor."""
    ptr, node_ptr = graph.ptr[: num_facts + 1], graph.node_ptr[: num_nodes + 1]
    return graph._replace(ptr=ptr, slots=graph.slots[:num_slots], node_ptr=node_ptr)


@torch.library.custom_op("refactor_kg::prepare", mutates_args=())
def _prepare(
    member: Tensor, ptr: Tensor, weight_id: Tensor, num_nodes: int, num_weights: int, max_arity: int
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    if member.dim() != 1 or ptr.dim() != 1 or weight_id.shape != member.shape:
        raise ValueError("expected flat members, pointers and weight ids, with one id per member")
    if max(len(member), len(ptr), num_nodes, num_weights) > MAX_INDEX:
        raise ValueError(f"a hypergraph has at most {MAX_INDEX:,} slots, nodes and weights")
    # Kernels don't check bounds, so this is all that stands between a bad index and a crash.
    check_range(member, "node", num_nodes)
    check_range(weight_id, "weight id", num_weights)
    check_range(ptr, "slot pointer", len(member) + 1)
    num_further = _check_arities(ptr, len(member), max_arity)
    slots = member.new_empty((len(member), 2), dtype=torch.int32)
    slots[:, 0], slots[:, 1] = member, weight_id
    starts = ptr.to(member.device, torch.int32, copy=True, memory_format=torch.contiguous_format)
    sort = _sort_on_cpu if member.is_cpu else _sort_on_device
    return starts, slots, *sort(starts, slots, num_nodes, num_further)


@_prepare.register_fake
def _prepared_shapes(
    member: Tensor, ptr: Tensor, weight_id: Tensor, num_nodes: int, num_weights: int, max_arity: int
) -> tuple[Tensor, ...]:
    slots = member.size(0)
    further = (
        0 if statically_known_true(max_arity <= 2) else torch.library.get_ctx().new_dynamic_size()
    )
    shapes = ptr.shape, (slots, 2), (num_nodes + 1,), (slots, COLUMNS), (further, 2)
    return tuple(member.new_empty(shape, dtype=torch.int32) for shape in shapes)


def _values(index: Tensor) -> Any:
    """NumPy's reductions are the faster, where they need no copy."""
    return index.numpy() if index.is_cpu else index


def check_range(index: Tensor, what: str, bound: int) -> None:
    if index.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{what}s must be int32 or int64, got {index.dtype}")
    for extreme in _extremes(index) if index.numel() else ():
        if not 0 <= extreme < bound:
            raise IndexError(f"{what} {extreme} is out of range: there are {bound}")


def _extremes(index: Tensor) -> list[int]:
    if index.is_cpu:
        return [int(index.numpy().min()), int(index.numpy().max())]
    return torch.stack(index.aminmax()).tolist()  # One wait for the device, not two.


def _check_arities(ptr: Tensor, num_slots: int, max_arity: int) -> int:
    """Returns the length of `further`."""
    arity = ptr.diff()
    narrowest, widest = _extremes(arity) if len(arity) else (1, 0)
    if not len(ptr) or narrowest < 1 or int(ptr[-1] - ptr[0]) != num_slots:
        raise ValueError("ptr must rise strictly from 0 to the number of slots")
    if widest > max_arity:
        raise ValueError(f"a fact has {widest} members, but max_arity is {max_arity}")
    num_further = int((arity.long() * (arity - 2).clamp(min=0)).sum()) if widest > 2 else 0
    if num_further > MAX_INDEX:
        raise ValueError(f"the squares of the facts' arities must sum to at most {MAX_INDEX:,}")
    return num_further


def _sort_on_device(ptr: Tensor, slots: Tensor, num_nodes: int, num_further: int) -> _Sorted:
    """What `_sort_by_node` gives, in plain torch. The host never waits for it."""
    node, slot = slots[:, 0].sort(stable=True)
    nodes = torch.arange(num_nodes + 1, dtype=torch.int32, device=slots.device)
    fact = torch.searchsorted(ptr, slot.int(), right=True) - 1
    start, arity = ptr[fact], ptr.diff()[fact]
    position, count = slot - start, (arity - 2).clamp(min=0)
    partner, first = slots[start + (position + 1) % arity], count.cumsum(0) - count
    columns = fact, arity, position, slots[slot, 1], partner[:, 0], partner[:, 1], first
    entry = torch.repeat_interleave(count, output_size=num_further)
    shift = 2 + torch.arange(num_further, device=slots.device) - first[entry]
    return (
        torch.searchsorted(node.contiguous(), nodes, out_int32=True),
        torch.stack([column.int() for column in columns], 1),
        slots[start[entry] + (position[entry] + shift) % arity[entry]],
    )


def _sort_on_cpu(ptr: Tensor, slots: Tensor, num_nodes: int, num_further: int) -> _Sorted:
    node_ptr, incidence, further = _sort_by_node(ptr.numpy(), slots.numpy(), num_nodes, num_further)
    return torch.from_numpy(node_ptr), torch.from_numpy(incidence), torch.from_numpy(further)


@compiled
def _sort_by_node(
    ptr: NDArray[np.int32], slots: NDArray[np.int32], num_nodes: int, num_further: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32]]:
    member, weight_id = slots[:, 0], slots[:, 1]
    node_ptr = np.zeros(num_nodes + 1, np.int32)
    for node in member:
        node_ptr[node + 1] += 1
    for node in range(num_nodes):
        node_ptr[node + 1] += node_ptr[node]
    free = node_ptr.copy()
    incidence = np.empty((len(member), COLUMNS), np.int32)
    for fact in range(len(ptr) - 1):
        start, stop = ptr[fact], ptr[fact + 1]
        for slot in range(start, stop):
            entry = free[member[slot]]
            free[member[slot]] += 1
            partner = slot + 1 if slot + 1 < stop else start
            incidence[entry, FACT] = fact
            incidence[entry, ARITY] = stop - start
            incidence[entry, POSITION] = slot - start
            incidence[entry, WEIGHT] = weight_id[slot]
            incidence[entry, PARTNER] = member[partner]
            incidence[entry, PARTNER_WEIGHT] = weight_id[partner]
            incidence[entry, FURTHER] = 0
    further, filled = np.empty((num_further, 2), np.int32), 0
    for entry in range(len(incidence) if num_further else 0):
        start, arity = ptr[incidence[entry, FACT]], incidence[entry, ARITY]
        incidence[entry, FURTHER] = filled
        for shift in range(2, arity):
            slot = start + (incidence[entry, POSITION] + shift) % arity
            further[filled, 0], further[filled, 1] = member[slot], weight_id[slot]
            filled += 1
    return node_ptr, incidence, further
