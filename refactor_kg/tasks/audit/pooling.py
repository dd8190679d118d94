"""From rows that belong to a fact's slots or links, to one row per fact."""

import torch
from torch import Tensor
from torch_geometric.utils import segment

from refactor_kg.facts.fact_table import offsets


def pooled(rows: Tensor, count: Tensor, most: int) -> Tensor:
    """Each fact has the next `count` rows, and no fact of the graph has more than `most`.

    The first and the last row tell all about a triple. Wider facts add their extremes and mean.
    """
    ptr, has_rows = offsets(count), (count > 0)[:, None]
    padded = torch.cat([rows, rows.new_zeros(1, rows.size(1))])
    columns = [padded[ptr[:-1]], padded[ptr[1:] - 1]][:most]
    if most > 2:
        columns += [segment(rows, ptr, reduce) for reduce in ("min", "max", "mean")]
    return torch.cat([rows.new_zeros(len(count), 0), *columns], 1).where(has_rows, 0)
