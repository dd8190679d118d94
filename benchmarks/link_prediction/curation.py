"""A graph that changes: removing, adding and rejecting facts of CoDEx-S, and relation queries."""

import time
from collections.abc import Callable, Iterator
from random import Random

import refactor_kg as rk
from benchmarks.support.arguments import models_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from benchmarks.support.trained import fitted

CHANGED, REVIEWED, ROUNDS, PAIRS = 200, 100, 3, 300

type Rows = Iterator[list[object]]


def timed(call: Callable[[], rk.LinkPredictor]) -> tuple[rk.LinkPredictor, str]:
    start = time.process_time()
    return call(), f"{time.process_time() - start:.1f} s"


def changes(model: rk.LinkPredictor, valid: rk.KnowledgeGraph, test: rk.KnowledgeGraph) -> Rows:
    gone, more = (Random(0).sample(graph.facts(), CHANGED) for graph in (model.graph, valid))
    known = [model.graph, valid]
    model.update(remove=gone[:1])  # Loads the kernels.
    yield ["Test MRR before", f"{model.evaluate(test, known).mrr:.4f}", ""]
    for name, call in {
        "After `update(remove=)`": lambda: model.update(remove=gone),
        "After `update(add=)`": lambda: model.update(add=more),
        "After adding and adapting": lambda: model.transfer(model.graph + more, max_minutes=1),
    }.items():
        changed, seconds = timed(call)
        yield [name, f"{changed.evaluate(test, known).mrr:.4f}", seconds]
        if changed.graph.num_facts < model.graph.num_facts:
            yield ["MRR of the removed facts", changed.evaluate(gone, [*known, test]).mrr, ""]


def verdicts(model: rk.LinkPredictor, valid: rk.KnowledgeGraph, test: rk.KnowledgeGraph) -> Rows:
    return _reviewed(model, valid + test, [])


def past_mirrors(
    model: rk.LinkPredictor, valid: rk.KnowledgeGraph, test: rk.KnowledgeGraph
) -> Rows:
    """The same without the reverses of the graph's facts, which fill the first lists."""
    reverses = [rk.Fact(fact.relation, *fact.entities[::-1]) for fact in model.graph.facts()]
    return _reviewed(model, valid + test, reverses)


def _reviewed(model: rk.LinkPredictor, true: rk.KnowledgeGraph, excluded: list[rk.Fact]) -> Rows:
    """A suggestion is accepted if it is held out. The control only reads on in the first list."""
    model = model.transfer(model.graph, adapt=False)  # Or `complete` would skip `valid`.
    first = list(model.complete(ROUNDS * REVIEWED, exclude=excluded)["fact"])
    listed = first[:REVIEWED]
    for start in range(REVIEWED, len(first), REVIEWED):
        yes = [fact for fact in listed if fact in true]
        model = model.update(add=yes, reject=[fact for fact in listed if fact not in yes])
        listed = list(model.complete(REVIEWED, exclude=excluded)["fact"])
        right = [sum(f in true for f in some) for some in (listed, first[start:][:REVIEWED])]
        yield [
            f"Right of the next {REVIEWED}, after {start} verdicts",
            "{}, from {}".format(*right),
            "",
        ]


def relations(model: rk.LinkPredictor, valid: rk.KnowledgeGraph, test: rk.KnowledgeGraph) -> Rows:
    true, facts = valid + test, Random(0).sample(test.facts(), PAIRS)
    best = model.predict([(fact.entities[0], None, fact.entities[1]) for fact in facts], k=1)
    rows = zip(best["query"], best["relation"], strict=True)
    right = sum(rk.Fact(relation, *query.entities) in true for query, relation in rows)
    yield ["Hits@1 of relation queries", right / PAIRS, ""]


def main() -> None:
    parts = {part.__name__: part for part in (changes, verdicts, past_mirrors, relations)}
    parser = models_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    train, valid, test = read_splits(options.data / "transductive" / "CoDEx-S")
    model = fitted("hybrid", "CoDEx-S", options.models, train, valid)
    rows = (row for name in options.parts for row in parts[name](model, valid, test))
    print_table(["Measure", "Result", "CPU time"], rows)
