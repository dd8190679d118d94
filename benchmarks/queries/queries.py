"""MRR of the hard answers to Query2Box's queries on FB15k-237, by search and by boxes."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import mean
from timeit import repeat
from typing import Any, NamedTuple

import torch
from torch import Tensor

import refactor_kg as rk
from benchmarks.support.arguments import models_parser
from benchmarks.support.parts import uncalibrated
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from benchmarks.support.trained import fitted
from refactor_kg.default_methods import DEFAULT_METHOD
from refactor_kg.logic import And, Atom, Formula, Or, Term, Variable
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.tasks.queries.answering import LogicalQuery
from refactor_kg.tasks.queries.planning import plan
from refactor_kg.tasks.queries.search import TreeSearch

STRUCTURES = ["1p", "2p", "3p", "2i", "3i", "pi", "ip", "2u", "up"]
TARGET = Variable("y")
_TIMED_QUERIES = 50


class Case(NamedTuple):
    structure: str
    formula: Formula
    hard: Tensor  # The answers that need the split's facts,
    easy: Tensor  # and those that the facts before it prove.


def path_atoms(start: Term, path: list[dict[str, Any]], end: Term, prefix: str) -> Iterator[Atom]:
    stops = [start, *(Variable(f"{prefix}{hop}") for hop in range(1, len(path))), end]
    for hop, step in enumerate(path):
        ends = stops[hop : hop + 2]
        yield Atom(step["relation"], *(reversed(ends) if step["inverse"] else ends))


def formula_of(record: dict[str, Any]) -> Formula:
    meeting = Variable("m") if record["then"] else TARGET
    branches = [
        And.of(*path_atoms(branch["anchor"], branch["path"], meeting, f"x{number}_"))
        for number, branch in enumerate(record["branches"])
    ]
    combined = (And if record["combine"] == "and" else Or).of(*branches)
    return And.of(combined, *path_atoms(meeting, record["then"], TARGET, "z"))


def read_cases(path: Path, graph: rk.KnowledgeGraph, most: int | None) -> list[Case]:
    """`graph` has the facts that are known when the queries are asked."""
    untrained = Recipe.resolve(rk.models.DistMult(1), graph, 0).build(graph)
    cases = defaultdict(list)
    for record in map(json.loads, path.read_text().splitlines()):
        if len(cases[structure := record["structure"]]) != most:
            formula = formula_of(record)
            easy = TreeSearch(untrained, plan(formula, TARGET, graph), beam=0).answers.nonzero()[
                :, 0
            ]
            hard = torch.tensor(list(map(graph.entities.index, record["hard_answers"])))
            cases[structure].append(Case(structure, formula, hard, easy))
    return [case for structure in STRUCTURES for case in cases[structure]]


def reciprocal_rank(scores: Tensor, case: Case) -> float:
    """The mean over the hard answers, each against the non-answers. Ties get their mean rank."""
    is_competitor = torch.ones(len(scores), dtype=torch.bool)
    is_competitor[case.hard] = is_competitor[case.easy] = False
    competitors = scores[is_competitor].numpy()
    competitors.sort()
    hard = scores[case.hard].numpy()
    below, not_above = (competitors.searchsorted(hard, side) for side in ("left", "right"))
    return float((1 / (1 + len(competitors) - (below + not_above) / 2)).mean())


def row(name: str, cases: list[Case], score: Callable[[Case], Tensor]) -> list[object]:
    start, results = time.process_time(), defaultdict(list)
    for case in cases:
        results[case.structure].append(reciprocal_rank(score(case), case))
    means = [mean(results[structure]) for structure in STRUCTURES]
    return [
        name,
        *means,
        mean(means),
        f"{1000 * (time.process_time() - start) / len(cases):.1f} ms",
    ]


def by_traversal(num_entities: int, case: Case) -> Tensor:
    return torch.zeros(num_entities).index_fill_(0, case.easy, 1)


def by_model(model: rk.LinkPredictor, beam: int | None, case: Case) -> Tensor:
    return LogicalQuery(uncalibrated(model), str(case.formula), beam=beam).scores()


def two_hop_cost(model: rk.LinkPredictor, cases: list[Case], beam: int | None) -> list[object]:
    """Whole `query` calls, against a `predict` call for the first hop of each."""
    asked = [case for case in cases if case.structure == "2p"][:_TIMED_QUERIES]
    first_hops = [
        rk.Fact(atom.relation, *(term if isinstance(term, str) else None for term in atom.terms))
        for atom, _ in (case.formula.atoms for case in asked)
    ]
    # Ten answers beyond the proved ones, or a query with many of those would predict nothing.
    calls = (
        lambda: [model.query(str(c.formula), k=len(c.easy) + 10, beam=beam) for c in asked],
        lambda: [model.predict(hop) for hop in first_hops],
    )
    query, predict = (min(repeat(call, timer=time.process_time, number=1)) for call in calls)
    each = (f"{1000 * seconds / len(asked):.1f} ms" for seconds in (query, predict))
    return [*each, f"{query / predict:.0f}"]


def main() -> None:
    parser = models_parser(__doc__)
    parser.add_argument("--methods", nargs="+", default=[DEFAULT_METHOD, "query2box"])
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--most", type=int, help="how many queries of each structure")
    parser.add_argument("--beam", type=int)
    options = parser.parse_args()
    train, valid, _ = read_splits(options.data / "transductive" / "FB15k-237")
    graph = train
    if options.split == "test":  # The queries' entities are those of the training graph.
        graph += train.with_table(train.encode(valid, skip_unknown=True))
    path = options.data / "queries" / "FB15k-237" / f"{options.split}.jsonl"
    cases = read_cases(path, graph, options.most)
    models = {
        name: fitted(name, "FB15k-237", options.models, train, valid) for name in options.methods
    }
    for name, model in models.items():
        if model.method.transfers and graph is not train:
            models[name] = model.transfer(graph, adapt=False)
    scorers = {"traversal": partial(by_traversal, len(graph.entities))}
    scorers |= {name: partial(by_model, model, options.beam) for name, model in models.items()}
    rows = (row(name, cases, score) for name, score in scorers.items())
    print_table(["MRR", *STRUCTURES, "mean", "CPU per query"], rows)
    print()
    costs = ([name, *two_hop_cost(model, cases, options.beam)] for name, model in models.items())
    print_table(["Method", "Two-hop query", "predict", "Ratio"], costs)
