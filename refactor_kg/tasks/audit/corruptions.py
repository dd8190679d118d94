"""The facts to judge, and corruptions of them to learn from."""

from dataclasses import dataclass

import torch
from torch import Tensor

from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import distinct_facts
from refactor_kg.facts.fact_table import expand_ranges, offsets
from refactor_kg.facts.mirrors import Units
from refactor_kg.facts.sampling import below, draw_from_groups
from refactor_kg.graph.graph_index import GraphIndex

FOLDS = 4
_REPLACING_SHARE = 0.25  # Of errors, those that stand in place of the true fact, and not beside it.
_MISTAKES = {
    "any entity": 0.28,
    "any filler of the role": 0.28,
    "another fact's filler": 0.28,
    "one entity twice": 0.03,
    "two slots swapped": 0.07,
    "another relation": 0.06,
}


@dataclass(frozen=True)
class TrainingSet:
    """The graph's facts in order, and then the corruptions."""

    facts: FactTable
    hidden: Tensor  # The graph's fact that each may not use: itself, the one it replaces, or -1.
    fold: Tensor  # Whatever is trained on the facts scores an example without its fold.
    num_real: int
    is_innocent: Tensor  # [slots]: those that a corruption left alone, where it changed others.

    @classmethod
    def of(cls, graph_index: GraphIndex, count: int, generator: torch.Generator) -> TrainingSet:
        """With up to `count` distinct corruptions, none of which is a fact."""
        real = graph_index.facts
        sample = torch.randperm(max(count, len(real)), generator=generator)[:count] % len(real)
        false = with_mistakes(graph_index, sample, generator)
        kept = distinct_facts(false)
        kept = kept[~graph_index.known.contains(false[kept])]
        source, false = sample[kept], false[kept]
        fact, is_same = false.slot_facts()[0], false.member == real[source].member
        changes = fact[~is_same].bincount(minlength=len(kept))
        replaces = (torch.rand(len(kept), generator=generator) < _REPLACING_SHARE) & (changes == 1)
        is_innocent = torch.cat(
            [torch.zeros_like(real.member).bool(), is_same & (changes[fact] > 0)]
        )
        fold = dealt(real, FOLDS, generator)
        false_fold = fold[source].where(replaces, below(torch.full_like(kept, FOLDS), generator))
        hidden = torch.cat([torch.arange(len(real)), source.where(replaces, -1)])
        facts, fold = FactTable.cat([real, false]), torch.cat([fold, false_fold])
        return cls(facts, hidden, fold, len(real), is_innocent)

    def __len__(self) -> int:
        return len(self.facts)

    def slots(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Of these examples, as (index into `chosen`, slot)."""
        start = self.facts.ptr[chosen]
        return expand_ranges(start, self.facts.ptr[chosen + 1] - start)


def dealt(facts: FactTable, folds: int, generator: torch.Generator) -> Tensor:
    """Each fact's fold. It shares that with its mirror, which would give it away."""
    return (torch.randperm(len(facts), generator=generator) % folds)[Units.of(facts).leader]


def with_mistakes(graph_index: GraphIndex, source: Tensor, generator: torch.Generator) -> FactTable:
    """These facts, each with one mistake, whose kinds have the shares in `_MISTAKES`."""
    false, graph, count = graph_index.facts[source], graph_index.adjacency, len(source)
    arity, member, shares = false.arity, false.member, torch.tensor([*_MISTAKES.values()])
    kind = torch.multinomial(shares, count, replacement=True, generator=generator)
    is_kind = {name: kind == index for index, name in enumerate(_MISTAKES)}
    position = below(arity, generator)
    another = (position + 1 + below((arity - 1).clamp(min=1), generator)) % arity
    slot, other_slot = false.ptr[:-1] + position, false.ptr[:-1] + another
    role, old = offsets(graph_index.arity)[false.relation] + position, member[slot]
    holder = torch.repeat_interleave(torch.from_numpy(graph.node_groups).diff().long())
    linked = holder.unique_consecutive()
    held, filled = torch.from_numpy(graph.group_role), torch.from_numpy(graph.role)
    entities = {
        "any entity": linked[below(torch.full_like(slot, len(linked)), generator)],
        "any filler of the role": draw_from_groups(holder, held, role, generator),
        "another fact's filler": draw_from_groups(
            graph_index.facts.member, filled, role, generator
        ),
        "one entity twice": member[other_slot],
        "two slots swapped": member[other_slot],
    }
    for name, entity in entities.items():
        member[slot[is_kind[name]]] = entity[is_kind[name]]
    member[other_slot[is_kind["two slots swapped"]]] = old[is_kind["two slots swapped"]]
    relation = draw_from_groups(
        graph_index.facts.relation, graph_index.facts.arity, arity, generator
    )
    return FactTable(relation.where(is_kind["another relation"], false.relation), false.ptr, member)
