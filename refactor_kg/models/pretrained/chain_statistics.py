"""What the mined rules say about a link role as a step towards the answers of an asked role."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from refactor_kg.facts.arrays import Floats, Ids, expand_ids
from refactor_kg.models.pretrained.counted_rules import PRIOR_MISSES, CountedRules
from refactor_kg.rules.table import CONSTANT, SAME

# A *place* is where a link stands in a rule's body: one of the steps of a chain of one, two or
# three; or the body of a rule with constants, at the given entity or at the answer.
_CHAIN_PLACES = (1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2)
_NUM_PLACES, _PER_PLACE = len(_CHAIN_PLACES) + 2, 4
NUM_CHAIN_FEATURES = _NUM_PLACES * _PER_PLACE


class ChainStatistics(NamedTuple):
    """For each place, over the rules that have the link role there: the best confidence, the
    best coverage, the pooled confidence and the summed coverage. Only pairs that occur are kept.
    """

    keys: Ids  # Ascending: (asked role × link roles + link role) × places + place
    values: Floats  # [keys, 4]
    num_link_roles: int

    @classmethod
    def of(cls, rules: CountedRules, role_of_link: Ids) -> ChainStatistics:
        uses, keys = [], []
        for place, use, head, link_role in _occurrences(rules.rows):
            uses.append(use)
            keys.append(
                _NUM_PLACES * (role_of_link[head ^ 1] * len(role_of_link) + link_role) + place
            )
        distinct, cell = np.unique(np.concatenate(keys), return_inverse=True)
        values = _summaries(rules, np.concatenate(uses), cell, len(distinct))
        return cls(distinct, values, len(role_of_link))

    def features(self, asked: Ids, link_role: Ids) -> Floats:
        """`link_role` is the end that the walk from the given entity arrives at."""
        first = _NUM_PLACES * (asked * self.num_link_roles + link_role)
        start, stop = np.searchsorted(self.keys, [first, first + _NUM_PLACES])
        pair, row = expand_ids(start, stop - start)
        features = np.zeros((len(asked), _NUM_PLACES, _PER_PLACE), np.float32)
        features[pair, self.keys[row] % _NUM_PLACES] = self.values[row]
        return features.reshape(-1, NUM_CHAIN_FEATURES)


def _occurrences(rows: Ids) -> Iterator[tuple[int, Ids, Ids, Ids]]:
    """A place, with the uses, their steps from given entity to answer, and the link roles there."""
    for place, (length, index) in enumerate(_CHAIN_PLACES):
        rule = np.flatnonzero(rows[:, 0] == SAME + length)
        yield place, 2 * rule, rows[rule, 1], rows[rule, 2 + index] ^ 1
        yield place, 2 * rule + 1, rows[rule, 1] ^ 1, rows[rule, 1 + length - index]
    rule = np.flatnonzero(rows[:, 0] == CONSTANT)
    yield _NUM_PLACES - 2, 2 * rule, rows[rule, 1], rows[rule, 3] ^ 1
    yield _NUM_PLACES - 1, 2 * rule + 1, rows[rule, 1] ^ 1, rows[rule, 3]


def _summaries(rules: CountedRules, use: Ids, cell: Ids, num_cells: int) -> Floats:
    hits = rules.hits.ravel()[use].astype(np.float32)
    proposals = hits + rules.misses.ravel()[use].astype(np.float32)
    coverage = hits / (rules.head_examples[use >> 1] + 1).astype(np.float32)
    best_confidence, best_coverage, *sums = np.zeros((5, num_cells), np.float32)
    np.maximum.at(best_confidence, cell, hits / (proposals + PRIOR_MISSES))
    np.maximum.at(best_coverage, cell, coverage)
    for total, values in zip(sums, (hits, proposals, coverage), strict=True):
        np.add.at(total, cell, values)
    pooled_confidence = sums[0] / (sums[1] + PRIOR_MISSES)
    columns = best_confidence, best_coverage, pooled_confidence, np.log1p(sums[2])
    return np.sqrt(np.stack(columns, 1))
