"""CPU time and peak memory of a recommender as a shop with hubs grows."""

import argparse

import pandas as pd

import refactor_kg as rk
from benchmarks.support.cost import peak_kilobytes
from benchmarks.support.power_law import power_law_interactions
from benchmarks.support.tables import print_table
from benchmarks.support.timing import cpu_seconds
from refactor_kg.default_methods import DEFAULT_RECOMMENDER


def row(method: str, size: int) -> list[object]:
    """A user and an item to twenty interactions; an item has a maker and one of ten genres."""
    count = size // 20
    user, item = power_law_interactions(size, count)
    facts = [(f"{i}", "maker", f"m{i // 8}") for i in range(count)]
    facts += [(f"{i}", "genre", f"g{i % 10}") for i in range(count)]
    shop, frame = rk.Recommender(method), pd.DataFrame({"user": user, "item": item})
    fitting = cpu_seconds(lambda: shop.fit(frame, facts))
    users = list(shop.users)[:20]
    shop.recommend(users[0])
    each = [cpu_seconds(lambda p=p: shop.recommend(users, paths=p)) / 20 for p in (True, False)]
    gigabytes = peak_kilobytes() / 2**20
    times = [f"{fitting:.0f} s", *(f"{1000 * seconds:.1f} ms" for seconds in each)]
    return [f"{size:,}", f"{count:,}", *times, f"{gigabytes:.1f} GB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default=DEFAULT_RECOMMENDER)
    parser.add_argument("--sizes", nargs="+", type=int, default=[20_000, 200_000, 2_000_000])
    options = parser.parse_args()
    header = ["Interactions", "Items", "`fit`", "`recommend`", "without paths", "Peak memory"]
    print_table(header, (row(options.method, size) for size in options.sizes))
