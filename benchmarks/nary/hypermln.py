"""HyperMLN's ablation: the embeddings alone, with E-steps only, and with full EM."""

import time
from collections.abc import Iterator
from pathlib import Path

import torch

import refactor_kg as rk
from benchmarks.nary.nary import by_arity
from benchmarks.support.arguments import data_parser
from benchmarks.support.parts import part_alone, uncalibrated
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from refactor_kg.models import HyperMLN
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.ensemble.mixing import fit_mix
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.link_prediction.evaluation import evaluate
from refactor_kg.tasks.link_prediction.withholding import given_split
from refactor_kg.training import Run

GRAPHS = {"FB-AUTO": "nary", "JF17K": "nary", "WN18RR": "transductive"}


def variants(train: rk.KnowledgeGraph, valid: rk.KnowledgeGraph) -> Iterator[tuple[str, Fitted]]:
    """They share all that comes before the rounds, which each would train alike."""
    model = rk.LinkPredictor(HyperMLN(rounds=0, learn_weights=False)).fit(train, valid)
    start, run = uncalibrated(model, valid), Run(model.seed)
    split = given_split(train, valid, run.seed)
    yield "`ram`", part_alone(start, "embeddings")
    for name, method in {
        "E-steps only": HyperMLN(learn_weights=False),
        "Full EM": HyperMLN(),
    }.items():
        fitted = start.rebuilt(Recipe.resolve(method, train, run.seed), train)
        fitted.parts["ground_rules"].fit(split, run)
        fitted.scorer.fit_mix(split, run)
        yield name, fitted
    yield "  its embeddings alone", part_alone(fitted, "embeddings")
    pair = [fitted.parts["embeddings"], fitted.parts["ground_rules"]]
    ((weights, _, _),) = fit_mix(pair, split, torch.tensor([0.6, 0.2]), run.seed, [2])
    fitted.scorer.mix[:] = torch.tensor([weights[0], 0, weights[1]])
    yield "  with the ground rules alone", fitted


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
