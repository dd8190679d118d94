"""AUC and Recall@10 of the recommenders and of simple baselines, on splits of 6:2:2."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.metrics import roc_auc_score

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.generated_shop import generate_shop
from benchmarks.support.tables import print_table

K = 10
EASE_PENALTIES = (10, 30, 100, 300, 1000, 3000)


@dataclass
class Task:
    """The parts are dense masks `[users, items]`."""

    users: pd.Index
    items: pd.Index
    graph: rk.KnowledgeGraph
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray
    pairs: tuple[np.ndarray, np.ndarray]  # The test's, and then as many random negatives.
    seed: int

    @classmethod
    def of(cls, frame: pd.DataFrame, graph: rk.KnowledgeGraph, seed: int, tune: bool) -> Task:
        (user, users), (item, items) = frame["user"].factorize(), frame["item"].factorize()
        random = np.random.default_rng(seed)
        part = np.zeros((len(users), len(items)), np.int8)
        part[user, item] = 1 + np.digitize(random.permutation(len(user)) / len(user), [0.6, 0.8])
        part[~(part == 1).any(1)] = 0  # As usual, a user with nothing to train on isn't tested.
        train, valid, test = part == 1, part == 2, part == (2 if tune else 3)
        user, positive = test.nonzero()
        negative = positive.copy()
        while (is_owned := part[user, negative] > 0).any():
            negative[is_owned] = random.integers(len(items), size=is_owned.sum())
        pairs = np.tile(user, 2), np.concatenate([positive, negative])
        return cls(users, items, graph, train, valid, test, pairs, seed)

    def named(self, user: np.ndarray, item: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"user": self.users[user], "item": self.items[item]})

    def top(self, scores: np.ndarray) -> np.ndarray:
        """Ties are broken at random, by shuffling the items."""
        order = np.random.default_rng(self.seed).permutation(len(self.items))
        masked = np.where(self.train, -np.inf, scores)[:, order]
        return order[torch.from_numpy(masked).topk(K).indices.numpy()]

    def figures(self, pair_scores: np.ndarray, top: np.ndarray) -> list[float]:
        labels = np.arange(len(pair_scores)) < len(pair_scores) // 2
        return [roc_auc_score(labels, pair_scores), recall(top, self.test)]

    def dense_figures(self, scores: np.ndarray) -> list[float]:
        return self.figures(scores[self.pairs], self.top(scores))


def recall(top: np.ndarray, wanted: np.ndarray) -> float:
    hits, counts = np.take_along_axis(wanted, top, 1).sum(1), wanted.sum(1)
    return float((hits[counts > 0] / counts[counts > 0]).mean())


def popularity(task: Task) -> list[float]:
    return task.dense_figures(np.broadcast_to(task.train.sum(0), task.train.shape))


def path_counts(task: Task) -> list[float]:
    """Paths user → item → user or entity → item, with popularity to break ties."""
    facts, owned = task.graph.to_pandas(), sparse.csr_array(task.train.astype("f4"))
    item = task.items.get_indexer(pd.concat([facts["head"], facts["tail"]]))
    other = pd.concat([facts["tail"], facts["head"]]).factorize()[0]
    entries = np.ones((item >= 0).sum(), "f4"), (other[item >= 0], item[item >= 0])
    between = sparse.vstack([owned, sparse.csr_array(entries, (other.max() + 1, owned.shape[1]))])
    counts = (owned @ (between.T @ between)).toarray()
    return task.dense_figures(counts + task.train.mean(0))


def ease(task: Task) -> list[float]:
    """Steck's closed-form regression, with the penalty that is best on the validation part."""
    owned = sparse.csr_array(task.train.astype("f4"))
    gram = torch.from_numpy((owned.T @ owned).toarray())

    def scores(penalty: float) -> np.ndarray:
        inverse = torch.linalg.cholesky(gram + penalty * torch.eye(len(gram))).cholesky_inverse()
        return owned @ (-inverse / inverse.diag()).fill_diagonal_(0).numpy()

    tried = map(scores, EASE_PENALTIES)
    return task.dense_figures(max(tried, key=lambda found: recall(task.top(found), task.valid)))


def link_predictor(task: Task) -> list[float]:
    """`LinkPredictor()` on one graph of everything. A score is the item's log share."""
    owned = task.named(*task.train.nonzero())
    facts = [(f"user {user}", "has", item) for user, item in owned.itertuples(index=False)]
    users = [f"user {user}" for user in task.users]
    graph = (task.graph + facts).with_entities([*users, *task.items])
    model = rk.LinkPredictor(seed=task.seed).fit(graph)
    scores = model.scores([(user, "has", None) for user in users])
    scores = scores[:, graph.entities.ids(task.items)]
    scores[torch.from_numpy(task.train)] = -torch.inf
    return task.dense_figures(scores.log_softmax(1).numpy())


def recommender(method: object, with_graph: bool = True) -> Callable[[Task], list[float]]:
    def figures(task: Task) -> list[float]:
        shop = rk.Recommender(method, task.seed)
        owned = task.named(*task.train.nonzero())
        shop.fit(owned, task.graph if with_graph else None, items=task.items)
        tested, top = task.test.any(1), np.zeros((len(task.users), K), int)
        best = shop.recommend(task.users[tested], K, paths=False)
        top[tested] = task.items.get_indexer(best["item"]).reshape(-1, K)
        return task.figures(shop.scores(task.named(*task.pairs)).numpy(), top)

    return figures


METHODS = {
    "popularity": popularity,
    "path-counts": path_counts,
    "ease": ease,
    "affinity": recommender("affinity"),
    "affinity-without-graph": recommender("affinity", with_graph=False),
    "kprn": recommender("kprn"),
    "link-predictor": link_predictor,
}


def read_set(data: Path, name: str) -> tuple[pd.DataFrame, rk.KnowledgeGraph]:
    if name == "generated":
        return generate_shop()
    frame = pd.read_csv(data / name / "interactions.tsv", sep="\t", dtype=str)
    return frame, rk.read_facts(data / name / "kg.txt")


def rows(tasks: list[Task], methods: list[str]) -> Iterator[list[object]]:
    for name in methods:
        found = defaultdict(list)
        start = time.process_time()
        for task in tasks:
            for column, figure in enumerate(METHODS[name](task)):
                found[column].append(figure)
        cells = (f"{np.mean(values):.3f} ± {np.std(values):.3f}" for values in found.values())
        yield [name, *cells, f"{(time.process_time() - start) / len(tasks):.0f}"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["lastfm", "generated"])
    parser.add_argument("--methods", nargs="+", default=list(METHODS)[:-1], choices=METHODS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tune", action="store_true", help="measure on the validation part")
    options = parser.parse_args()
    for name in options.sets:
        data = read_set(options.data, name)
        tasks = [Task.of(*data, seed, options.tune) for seed in range(options.seeds)]
        print_table([name, "AUC", f"Recall@{K}", "CPU seconds"], rows(tasks, options.methods))
