"""AUC, and the quality of the first ten items, of the recommenders and of simple baselines."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from scipy import sparse

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.shop_task import FIGURES, Task, recall
from benchmarks.support.shops import SHOPS
from benchmarks.support.tables import print_table

EASE_PENALTIES = (10, 30, 100, 300, 1000, 3000)


def popularity(task: Task) -> list[float]:
    return task.dense_figures(np.broadcast_to(task.train.sum(0), task.test.shape))


def path_counts(task: Task) -> list[float]:
    """Paths user → item → user or entity → item, with popularity to break ties."""
    between = task.train
    if task.graph is not None:
        facts = task.graph.to_pandas()
        item = task.items.get_indexer(pd.concat([facts["head"], facts["tail"]]))
        other = pd.concat([facts["tail"], facts["head"]]).factorize()[0]
        entries = np.ones((item >= 0).sum(), "f4"), (other[item >= 0], item[item >= 0])
        shape = other.max() + 1, len(task.items)
        between = sparse.vstack([between, sparse.csr_array(entries, shape)])
    counts = (task.train[task.tested] @ between.T @ between).toarray()
    return task.dense_figures(counts + task.train.mean(0))


def ease(task: Task) -> list[float]:
    """Steck's closed-form regression, with the penalty that is best on the validation part."""
    if not task.valid.any():
        raise SystemExit("ease needs a validation part, which a published split has with --tune.")
    gram, owned = torch.from_numpy((task.train.T @ task.train).toarray()), task.train[task.tested]

    def scores(penalty: float) -> np.ndarray:
        inverse = torch.linalg.cholesky(gram + penalty * torch.eye(len(gram))).cholesky_inverse()
        return owned @ (-inverse / inverse.diag()).fill_diagonal_(0).numpy()

    tried = map(scores, EASE_PENALTIES)
    return task.dense_figures(max(tried, key=lambda found: recall(task.top(found), task.valid)))


def link_predictor(task: Task) -> list[float]:
    """`LinkPredictor()` on one graph of everything. A score is the item's log share."""
    owned = task.named(*task.train.nonzero())
    facts = [(f"user {user}", "has", item) for user, item in owned.itertuples(index=False)]
    users = [f"user {user}" for user in task.users[task.tested]]
    graph = (task.graph or rk.KnowledgeGraph.from_facts([])) + facts
    graph = graph.with_entities(task.items)
    model = rk.LinkPredictor(seed=task.seed).fit(graph)
    scores = model.scores([(user, "has", None) for user in users])
    scores = scores[:, graph.entities.ids(task.items)]
    scores[torch.from_numpy(task.owned)] = -torch.inf
    return task.dense_figures(scores.log_softmax(1).numpy())


def recommender(method: object, with_graph: bool = True) -> Callable[[Task], list[float]]:
    def figures(task: Task) -> list[float]:
        shop = rk.Recommender(method, task.seed)
        owned = rk.read_interactions(task.named(*task.train.nonzero()))
        shop.fit(owned, task.graph if with_graph else None, task.items, task.max_minutes)
        best = shop.recommend(task.users[task.tested], task.depth, paths=False)
        top = task.items.get_indexer(best["item"]).reshape(-1, task.depth)
        row, item = task.pairs
        return task.figures(shop.scores(task.named(task.tested[row], item)).numpy(), top)

    return figures


METHODS = {
    "popularity": popularity,
    "path-counts": path_counts,
    "ease": ease,
    "affinity": recommender("affinity"),
    "affinity-without-weights": recommender(rk.models.Affinity(max_items=0)),
    "affinity-without-graph": recommender("affinity", with_graph=False),
    "kprn": recommender("kprn"),
    "pgpr": recommender("pgpr"),
    "ripplenet": recommender("ripplenet"),
    "link-predictor": link_predictor,
}


def rows(tasks: list[Task], methods: list[str]) -> Iterator[list[object]]:
    for name in methods:
        start = time.process_time()
        found = np.array([METHODS[name](task) for task in tasks])
        spread = [f" ± {x:.3f}" * (len(tasks) > 1) for x in found.std(0)]
        cells = (f"{mean:.3f}{rest}" for mean, rest in zip(found.mean(0), spread, strict=True))
        yield [name, *cells, f"{(time.process_time() - start) / len(tasks):.0f}"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["lastfm"], choices=SHOPS)
    parser.add_argument("--methods", nargs="+", default=list(METHODS)[:-1], choices=METHODS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--users", type=int, default=3000, help="test a seeded sample of these")
    parser.add_argument("--max-minutes", type=float, help="for each recommender's training")
    parser.add_argument("--tune", action="store_true", help="measure on the validation part")
    options = parser.parse_args()
    for name in options.sets:
        shop = SHOPS[name](options.data)
        rest = options.tune, options.users, options.max_minutes
        tasks = [Task.of(shop, seed, *rest) for seed in range(options.seeds)]
        print_table([name, *FIGURES, "CPU seconds"], rows(tasks, options.methods))
