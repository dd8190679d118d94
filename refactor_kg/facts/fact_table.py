"""Facts and queries as integer tensors: the form that they have everywhere below the names."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from refactor_kg.facts.devices import moved

NO_ENTITY = -1


def offsets(counts: Tensor) -> Tensor:
    """Where each of these consecutive runs starts, and then where the last one ends."""
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def expand_ranges(start: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """The concatenated ranges `start[i] : start[i] + count[i]`, as (i, value) per element."""
    owner = torch.repeat_interleave(count)
    shift = start - offsets(count)[:-1]
    return owner, torch.arange(len(owner), device=owner.device).add_(shift.index_select(0, owner))


def common_arity(arity: Tensor) -> int:
    """The arity that all these facts have, or 0. Their slots are then a matrix, which is faster."""
    lowest, highest = map(int, arity.aminmax()) if len(arity) else (0, 0)
    return lowest if lowest == highest else 0


@dataclass(frozen=True, eq=False)
class FactTable:
    """Facts of any arity, unpadded: fact `f` has the entities `member[ptr[f] : ptr[f + 1]]`.

    An index into `member` is a *slot*.
    """

    relation: Tensor  # [facts]
    ptr: Tensor  # [facts + 1]
    member: Tensor  # [slots]

    @classmethod
    def from_rows(cls, relation: Tensor, rows: Tensor) -> FactTable:
        """From `[facts, width]` entity ids, where shorter facts end in `NO_ENTITY`."""
        present = rows != NO_ENTITY
        if present.all():
            ptr = torch.arange(len(rows) + 1, device=rows.device).mul_(rows.size(1))
            return cls(relation, ptr, rows.clone(memory_format=torch.contiguous_format).flatten())
        return cls(relation, offsets(present.sum(1)), rows[present])

    @classmethod
    def cat(cls, tables: Sequence[FactTable]) -> FactTable:
        return cls(
            torch.cat([table.relation for table in tables]),
            offsets(torch.cat([table.arity for table in tables])),
            torch.cat([table.member for table in tables]),
        )

    def __len__(self) -> int:
        return len(self.relation)

    def __getitem__(self, facts: Tensor | slice) -> FactTable:
        """The facts at these indices, or where this mask is true."""
        if isinstance(facts, Tensor) and facts.dtype == torch.bool:
            if facts.shape != self.relation.shape:
                raise IndexError(f"the mask must be [{len(self)}], got {list(facts.shape)}")
            facts = facts.nonzero().flatten()
        start = self.ptr[:-1][facts]
        arity = self.ptr[1:][facts] - start
        if width := common_arity(arity):
            member = self.member.unfold(0, width, 1).index_select(0, start).flatten()
        else:
            member = self.member.index_select(0, expand_ranges(start, arity)[1])
        return FactTable(self.relation[facts], offsets(arity), member)

    @property
    def arity(self) -> Tensor:
        return self.ptr.diff()

    def slot_facts(self) -> tuple[Tensor, Tensor]:
        """Each slot's fact, and its position in that fact."""
        fact = torch.repeat_interleave(self.arity)
        slot = torch.arange(len(fact), device=fact.device)
        return fact, slot.sub_(self.ptr.index_select(0, fact))

    def slot_roles(self, first_role: Tensor) -> Tensor:
        """Each slot's role, given each relation's first."""
        first, arity = first_role[self.relation], self.arity
        if width := common_arity(arity):
            return (first[:, None] + torch.arange(width, device=first.device)).flatten()
        return expand_ranges(first, arity)[1]

    def rows(self) -> Tensor:
        """The inverse of `from_rows`. It pads, so it is meant for batches."""
        if width := common_arity(self.arity):
            return self.member.reshape(-1, width).clone()
        width = int(self.arity.max()) if len(self) else 0
        rows = self.member.new_full((len(self), width), NO_ENTITY)
        rows[self.slot_facts()] = self.member
        return rows

    def queries(self, slots: Tensor | None = None) -> Queries:
        """The queries that ask for these slots; by default, for every slot."""
        if slots is None:
            fact, position = self.slot_facts()
            return Queries(self.relation[fact], self.rows().index_select(0, fact), position)
        fact = torch.searchsorted(self.ptr, slots.contiguous(), right=True) - 1
        return Queries(self.relation[fact], self[fact].rows(), slots - self.ptr[fact])

    def to(self, device: torch.device | str) -> FactTable:
        return FactTable(self.relation.to(device), self.ptr.to(device), self.member.to(device))


@dataclass(frozen=True, eq=False)
class Queries:
    """A batch of facts, each with one open slot. That slot holds the answer, if it is known."""

    relation: Tensor  # [queries]
    rows: Tensor  # [queries, width], ending in NO_ENTITY where a fact is shorter
    position: Tensor  # [queries]: the open slot

    def __len__(self) -> int:
        return len(self.relation)

    def __getitem__(self, index: Tensor | slice) -> Queries:
        return Queries(self.relation[index], self.rows[index], self.position[index])

    @property
    def answer(self) -> Tensor:
        return self.rows.gather(1, self.position[:, None]).squeeze(1)

    @property
    def given(self) -> Tensor:
        """`rows` with `NO_ENTITY` in the open slot: all that a model may look at."""
        return self.rows.scatter(1, self.position[:, None], NO_ENTITY)

    def answered_by(self, entity: Tensor) -> FactTable:
        """The facts with each query's entity in its open slot."""
        rows = self.rows.scatter(1, self.position[:, None], entity[:, None])
        return FactTable.from_rows(self.relation, rows)

    def to(self, device: torch.device | str) -> Queries:
        return Queries(*moved((self.relation, self.rows, self.position), device))
