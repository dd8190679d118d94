"""Rules whose body is a path between the head's two entities."""

import numpy as np
from torch import Tensor

from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Array, Floats, Ids
from refactor_kg.ops.compiling.threads import available_threads, in_parts
from refactor_kg.ops.walks.links import Links, Starts, Steps
from refactor_kg.rules import chain_kernels
from refactor_kg.rules.conclusions import Conclusions
from refactor_kg.rules.table import CHAIN_3, NONE, ROW_WIDTH, SAME, rule_rows

MAX_LENGTH = 3
_TABLE_ROWS_PER_EXAMPLE, _MOST_TABLE_ROWS = 128, 2**22
_FIRST_ROOM = 2**16  # For firings, and for walks


def typical_walks(facts: FactTable, arity: Tensor, length: int) -> float:
    """The median, over both ends of all links, of the walks of this length that start there."""
    ends = Steps(arity).split_distinct(facts.to("cpu"))[1].member.numpy()
    others, walks = ends.reshape(-1, 2)[:, ::-1].ravel(), np.bincount(ends).astype(float)
    for _ in range(length - 1):
        walks = np.bincount(ends, walks[others])
    return float(np.median(walks[ends])) if len(ends) else 0.0


def mine_chains(
    links: Links, starts: Starts, targets: Ids, length: int, budgets: Floats
) -> tuple[Ids, Ids]:
    """The chains that lead from the starts to their targets, and for how many of them."""
    if not len(targets):
        return rule_rows(SAME, targets), targets
    base = links.num_steps + 1
    while base ** (length + 1) >= 2**63:
        length -= 1
    size = min(_MOST_TABLE_ROWS, _power_of_two(_TABLE_ROWS_PER_EXAMPLE * max(len(targets), 512)))
    tables = np.zeros((available_threads(), size, 3), np.int64)
    in_parts(
        chain_kernels.find_chains, len(tables), links, starts, targets, length, budgets, tables
    )
    keys, examples, _ = tables[tables[:, :, 0] != chain_kernels.EMPTY].T
    rows = _decoded(keys, base)
    rows = np.where(rows[:, 1:2] & 1, _reversed(rows), rows)
    first, rank, _ = distinct_rows(rows.T)
    return rows[first], np.bincount(rank, examples).astype(np.int64)


def same_entity_rules(links: Links) -> Ids:
    """A chain of no steps for each head, which mostly learns that nothing relates to itself."""
    return rule_rows(SAME, np.arange(0, links.num_steps, 2))


class ChainRules:
    def __init__(self, rules: Ids, links: Links, budgets: Floats) -> None:
        self.links, self.budgets = links, budgets
        chains = np.flatnonzero(rules[:, 0] <= CHAIN_3)
        rows = np.stack([rules[chains], _reversed(rules[chains])], 1).reshape(-1, ROW_WIDTH)
        keys = np.zeros(len(rows), np.int64)
        for digit in rows[:, 1:].T + 1:
            keys = np.where(digit, keys * (links.num_steps + 1) + digit, keys)
        uses: Array = (2 * chains[:, None] + [0, 1]).ravel()
        self.trie, self._room = _trie(keys, uses, links.num_steps + 1), _FIRST_ROOM

    def conclude(self, starts: Starts) -> list[Conclusions]:
        parts = min(available_threads(), max(1, len(starts.query)))
        while True:
            arguments = self.links, self.trie, starts, self.budgets, self._room
            found = in_parts(chain_kernels.count_groundings, parts, *arguments)
            if all(num_sets >= 0 for num_sets, *_ in found):
                return [
                    Conclusions(*sets[:, :num_sets], *firings[:, :filled])
                    for num_sets, filled, sets, firings in found
                ]
            self._room *= 2  # Kept, as the next batch will be much like this one.


def _trie(keys: Ids, uses: Ids, base: int) -> chain_kernels.Trie:
    prefixes = [keys]
    for _ in range(MAX_LENGTH):
        prefixes.append(prefixes[-1] // base)
    nodes = np.sort(np.concatenate([np.arange(base), *prefixes]))
    nodes = nodes[1:][nodes[1:] != nodes[:-1]]  # Each once, and without the empty key.
    use = np.full(len(nodes), NONE)
    use[np.searchsorted(nodes, keys)] = uses
    children = np.append(np.searchsorted(nodes // base, nodes), len(nodes))
    return chain_kernels.Trie._make(n.astype(np.int32) for n in (children, nodes % base - 1, use))


def _power_of_two(above: int) -> int:
    return 1 << above.bit_length()


def _decoded(keys: Ids, base: int) -> Ids:
    length = sum(keys >= base**power for power in range(1, MAX_LENGTH + 1) if base**power < 2**63)
    powers = length - np.arange(MAX_LENGTH + 1)[:, None]
    return rule_rows(
        SAME + length, *np.where(powers < 0, NONE, keys // base ** powers.clip(min=0) % base - 1)
    )


def _reversed(rows: Ids) -> Ids:
    """The same rules, read from the head's other entity."""
    source = rows[:, :1] - SAME - 1 - np.arange(MAX_LENGTH)
    body = np.where(source < 0, NONE, np.take_along_axis(rows[:, 2:], source.clip(min=0), 1) ^ 1)
    return rule_rows(rows[:, 0], rows[:, 1] ^ 1, *body.T)
