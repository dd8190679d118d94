"""Whether a recommendation falls when the user's item that its path starts from is taken away."""

import re
from random import Random

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.shops import lastfm
from benchmarks.support.tables import print_table

USERS = 300


def row(shop: rk.Recommender, histories: list[list[str]]) -> list[object]:
    random, shown, other, resembling = Random(0), 0, 0, 0
    for owned in histories:
        item, _, path = shop.recommend(history=owned, k=1).iloc[0]
        start = re.match(r"The user has (\w+)", path)[1]
        shown += falls(shop, item, owned, start)
        other += falls(shop, item, owned, random.choice(owned))
        resembling += "resembles" in path
    return [shop.method.name, *(count / len(histories) for count in (shown, other, resembling))]


def falls(shop: rk.Recommender, item: str, owned: list[str], removed: str) -> bool:
    """The removed item is no competitor."""
    best = shop.recommend(history=[name for name in owned if name != removed], k=2, paths=False)
    return item != next(name for name in best["item"] if name != removed)


def main() -> None:
    parser, names = data_parser(__doc__), list(rk.models.RECOMMENDERS)
    parser.add_argument("--methods", nargs="+", default=names, choices=names)
    options = parser.parse_args()
    frame, graph = lastfm(options.data)
    histories = [owned for owned in frame.groupby("user")["item"].agg(list) if len(owned) >= 5]
    histories = Random(0).sample(histories, USERS)
    shops = (rk.Recommender(method).fit(frame, graph) for method in options.methods)
    header = ["Method", "Falls without the path's item", "Without a random one", "Resembles"]
    print_table(header, (row(shop, histories) for shop in shops))
