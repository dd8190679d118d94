"""HyperMLN's ablation: the embeddings alone, with E-steps only, and with full EM."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

import refactor_kg as rk
from benchmarks.nary.nary import by_arity
from benchmarks.support.arguments import data_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from refactor_kg.models import HyperMLN
from refactor_kg.models.ensemble.mixing import fit_mix
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.link_prediction.evaluation import evaluate
from refactor_kg.tasks.link_prediction.fitting import given_split

GRAPHS = {"FB-AUTO": "nary", "JF17K": "nary", "WN18RR": "transductive"}


def variants(train: rk.KnowledgeGraph, valid: rk.KnowledgeGraph) -> Iterator[tuple[str, Fitted]]:
    """They share all that comes before the rounds, which each would train alike."""
    start = rk.LinkPredictor(HyperMLN(rounds=0, learn_weights=False)).fit(train, valid)._fitted
    split, inner = given_split(train, valid, start.seed), start.method.embeddings
    yield "`ram`", replace(start, method=inner, scorer=start.scorer.embeddings)
    for name, method in {
        "E-steps only": HyperMLN(learn_weights=False),
        "Full EM": HyperMLN(),
    }.items():
        scorer = method.build(train, start.seed, start.scorer.device)
        scorer.extend_from(start.scorer, train.table)
        scorer.take_rounds(split, start.seed, math.inf)
        yield name, replace(start, method=method, scorer=scorer)
    yield "  its embeddings alone", replace(start, method=inner, scorer=scorer.embeddings)
    prior = torch.tensor([0.6, 0.2])
    (weights,), _ = fit_mix([scorer.embeddings, scorer.network], split, prior, start.seed, [2])
    scorer.mix[:] = torch.tensor([weights[0], 0, weights[1]])
    yield "  with the ground rules alone", replace(start, method=method, scorer=scorer)


@torch.no_grad()
def rows(data: Path, name: str, part: str) -> Iterator[list[object]]:
    folder = GRAPHS[name]
    train, valid, test = read_splits(
        data / folder / name, "nary" if folder == "nary" else "triples"
    )
    start = time.process_time()
    for variant, fitted in variants(train, valid):
        seconds = time.process_time() - start
        result = evaluate(fitted, test if part == "test" else valid, [], None)
        yield [name, variant, result.mrr, result.hits_at(1), by_arity(result), f"{seconds:.0f} s"]
        start = time.process_time()


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", default=list(GRAPHS))
    parser.add_argument("--part", choices=["valid", "test"], default="test")
    options = parser.parse_args()
    table = (row for name in options.graphs for row in rows(options.data, name, options.part))
    print_table(["Graph", "Model", "MRR", "Hits@1", "MRR by arity", "Further CPU time"], table)
