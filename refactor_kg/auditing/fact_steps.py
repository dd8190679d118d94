"""Links that each belong to one fact."""

import torch
from torch import Tensor

from refactor_kg.data.fact_table import FactTable, expand_ranges
from refactor_kg.rules.links import _POSITION_PAIRS, Steps


class FactSteps(Steps):
    """A link that several wide facts share is kept for each, in the facts' order. The audit
    describes every fact by its own links, and must be able to hide just those."""

    def split(self, facts: FactTable) -> tuple[Tensor, FactTable]:
        fact, pair = expand_ranges(torch.zeros_like(facts.relation), self.pairs[facts.relation])
        ends = facts.member[facts.ptr[fact] + _POSITION_PAIRS[:, pair]]
        return fact, FactTable.from_rows(self.first_pair[facts.relation[fact]] + pair, ends.t())
