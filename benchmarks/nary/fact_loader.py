"""FactLoader's time for a batch, as the graph and its hub grow."""

import argparse
from collections import deque
from functools import partial
from itertools import islice

import torch
from torch_geometric.data import Data

from benchmarks.support.tables import print_table
from benchmarks.support.timing import cpu_seconds
from refactor_kg.nn import FactLoader

BATCHES = 20


def generated(num_facts: int) -> Data:
    """Random facts of three entities. A hub is the first entity of a tenth of them."""
    torch.manual_seed(0)
    rows = torch.randint(num_facts // 3, (num_facts, 3))
    rows[::10, 0] = 0
    index = torch.stack([rows.flatten(), torch.arange(num_facts).repeat_interleave(3)])
    kind = torch.randint(20, (num_facts,))
    return Data(hyperedge_index=index, hyperedge_type=kind, num_nodes=num_facts // 3)


def row(num_facts: int) -> list[object]:
    data, loaders = generated(num_facts), []
    indexing = cpu_seconds(lambda: loaders.append(FactLoader(data, [5, 3], 64, shuffle=True)))
    batches = iter(loaders[0])
    size = len(next(batches).e_id)
    each = cpu_seconds(partial(deque, islice(batches, BATCHES), 0)) / BATCHES
    return [f"{num_facts:,}", f"{indexing:.2f} s", f"{size:,}", f"{1000 * each:.1f} ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, nargs="+", default=[30_000, 300_000, 3_000_000])
    header = ["Facts", "Indexing", "Facts in a sample", "A batch"]
    print_table(header, map(row, parser.parse_args().facts))
