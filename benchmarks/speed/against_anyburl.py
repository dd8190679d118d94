"""The method `rules` and AnyBURL on one thread: accuracy, time to learn, and queries a second.

Both rank the same sample of test queries, filtered, with the mean rank of ties. An answer that
AnyBURL doesn't list ties with all the other entities that it doesn't list.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

import refactor_kg as rk
from benchmarks.support import anyburl
from benchmarks.support.arguments import data_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from benchmarks.support.timing import cpu_seconds
from refactor_kg.evaluation.ranking import rank_answers
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex

LEARNING_SECONDS = {"FB15k-237": (20, 200), "WN18RR": (10, 60)}
METHODS = {f"`rules`, {n:,} examples": rk.models.Rules(max_examples=n) for n in (3000, 8000)}
METHODS["`rules`"] = rk.models.Rules()


def triples(facts: FactTable) -> list[anyburl.Triple]:
    heads, tails = facts.member.view(-1, 2).t().tolist()
    return list(zip(heads, facts.relation.tolist(), tails, strict=True))


def listed_rank(scores: dict[int, float], answer: int, competitors: int) -> float:
    own = scores.get(answer)
    if own is None:
        return 1 + len(scores) + (competitors - len(scores)) / 2
    above, tied = sum(s > own for s in scores.values()), sum(s == own for s in scores.values())
    return above + (1 + tied) / 2


def figures(learning: float, ranks: Tensor, ranking: float) -> list[object]:
    accuracy = float(ranks.reciprocal().mean()), float((ranks <= 10).float().mean())
    return [f"{learning:.1f} s", *accuracy, f"{len(ranks) / ranking:,.0f}"]


def compared(data: Path, jar: Path | None, folder: Path, facts: int) -> Iterator[list[object]]:
    train, valid, test = read_splits(data)
    others = [train.encode(split, skip_unknown=True) for split in (valid, test)]
    order = torch.randperm(len(others[1]), generator=torch.Generator().manual_seed(0))
    sample, known = others[1][order[:facts]], AnswerIndex(FactTable.cat([train.table, *others]))
    queries = sample.queries()
    competitors = train.num_nodes - known.answers(queries)[0].bincount()

    for name, method in METHODS.items():
        predictor = rk.LinkPredictor(method)
        learning = cpu_seconds(lambda predictor=predictor: predictor.fit(train, valid))
        rank_answers(predictor.scorer, queries[:1], known)  # Builds the indexes, as loading does.
        start = time.process_time()
        ranks = rank_answers(predictor.scorer, queries, known)
        yield [data.name, name, *figures(learning, ranks, time.process_time() - start)]
    if jar is None:
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in ("train", train.table), ("known", FactTable.cat(others)), ("test", sample):
        anyburl.write_triples(folder / f"{name}.txt", triples(table))
    for rules, learning in anyburl.learn(jar, folder, LEARNING_SECONDS[data.name]).items():
        answers, ranking = anyburl.apply(jar, folder, rules)
        lists = (scores for fact in triples(sample) for scores in answers[fact])
        ranks = list(map(listed_rank, lists, queries.answer.tolist(), competitors.tolist()))
        yield [data.name, "AnyBURL", *figures(learning, torch.tensor(ranks), ranking)]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--jar", type=Path, help="AnyBURL-23-1.jar; without it, only `rules` runs")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and find its rules")
    parser.add_argument("--graphs", nargs="+", choices=LEARNING_SECONDS, default=LEARNING_SECONDS)
    parser.add_argument("--facts", type=int, default=1000, help="test facts, each two queries")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    rk.LinkPredictor("rules").fit(rk.datasets.generate_world(30).graph)  # Compiles the kernels.
    with TemporaryDirectory() as scratch:
        data, folder = arguments.data / "transductive", arguments.keep or Path(scratch)
        rows = (
            row
            for name in arguments.graphs
            for row in compared(data / name, arguments.jar, folder / name, arguments.facts)
        )
        print_table(["Graph", "Method", "Learning", "MRR", "Hits@10", "Queries a second"], rows)
