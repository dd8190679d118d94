"""Pretraining the network that turns scores into probabilities: `probability/prior.safetensors`.

Run `python -m refactor_kg.pretraining.calibration DATA OUTPUT`, with the folder of public graphs.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits

from refactor_kg import models
from refactor_kg.default_methods import DEFAULT_MISSING
from refactor_kg.evaluation.split import Split
from refactor_kg.facts import Fact, Vocabulary
from refactor_kg.facts.sampling import below
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.pretraining.episodes import FAMILIES, as_relations, draw_graph, public_graphs
from refactor_kg.pretraining.graphs import Graph
from refactor_kg.pretraining.relations import log_uniform
from refactor_kg.probability.calibration import Calibration, Weights, by_clue, log_odds
from refactor_kg.probability.clues import CLUES, Clues
from refactor_kg.probability.correction import with_fitted_scale
from refactor_kg.probability.examples import Examples
from refactor_kg.probability.gaps import Gaps
from refactor_kg.probability.probabilities import Probabilities
from refactor_kg.training import Run

_LARGE, _SMALL, _TINY, _EXAMPLES = 96, 300, 604, 200
# Where probabilities vary most: pieces of every public graph, and dense graphs.
_FURTHER = ["real"] * 48, ["algebraic", "ontological", "ontological"] * 16
_CHANNELS, _STEPS, _EPISODES_PER_STEP = 32, 3000, 16
_SCALE_NOISE = 0.1  # So that it doesn't depend on one scorer's exact sharpness.


def table_graph(
    rng: Generator, most_rows: int = 150, fidelities: Sequence[float] = (0, 0, 0.8, 1)
) -> KnowledgeGraph:
    """A small table: rows with a few attributes, each random or following from another."""
    size = int(log_uniform(rng, 15, most_rows))
    columns, facts = [rng.integers(rng.integers(2, 9), size=size)], []
    for _ in range(rng.integers(0, 4)):
        values = rng.integers(2, 9)
        noise, derived = rng.integers(values, size=size), rng.integers(values, size=8)[columns[-1]]
        columns.append(np.where(rng.random(size) < rng.choice(fidelities), derived, noise))
    for number, column in enumerate(columns):
        rows = np.flatnonzero(rng.random(size) < rng.choice([0.7, 1, 1]))
        facts += [Fact(f"has{number}", f"row{row}", f"value{number}.{column[row]}") for row in rows]
    for number in range(rng.integers(0, 3)):
        pairs = rng.integers(size, size=(int(size * rng.uniform(0.5, 2)), 2))
        facts += [Fact(f"link{number}", f"row{a}", f"row{b}") for a, b in pairs if a != b]
    return KnowledgeGraph.from_facts(facts)


@torch.no_grad()
def episode(rng: Generator, whole: KnowledgeGraph, method: models.Method) -> Examples:
    """A pretrained method only counts, and any other trains."""
    seed, adapt = int(rng.integers(2**31)), not method.is_pretrained
    (graph, hidden), generator = (
        whole.split(DEFAULT_MISSING, seed),
        torch.Generator().manual_seed(seed),
    )
    scorer = Recipe.resolve(method, graph, seed, adapt).build(graph)
    split = Split.of_all(graph.table)
    if adapt:
        kept, withheld = graph.split(DEFAULT_MISSING, seed)
        split = Split(kept.table, withheld.table, graph.table)
    training = scorer.fit(split, Run(seed))
    # Zero weights leave the shares as they are, which is enough to choose examples by.
    flat = {name: torch.zeros_like(tensor) for name, tensor in _initial(generator).items()}
    calibration = Calibration(weights=flat, log_scale=rng.normal(0, _SCALE_NOISE))
    if adapt:
        probabilities = Probabilities(scorer, Gaps(scorer.graph_index), calibration, False)
        calibration = with_fitted_scale(probabilities, split, generator).calibration
    training.put_back()
    probabilities = Probabilities(scorer, Gaps(scorer.graph_index), calibration, not adapt)
    return Examples.draw(probabilities, hidden.table, _EXAMPLES, generator)


def episodes(rng: Generator, real: Sequence[Graph]) -> Iterable[Examples]:
    untrained = models.Rules(), models.ComplEx(32, epochs=10), models.TransE(channels=32, epochs=10)
    for number in range(_SMALL):
        method = untrained[number // 3 % 3] if number % 3 == 2 else models.Pretrained()
        yield episode(rng, table_graph(rng), method)
    for number in range(_LARGE):
        whole = _drawn(rng, str(rng.choice(list(FAMILIES), p=list(FAMILIES.values()))), real[:1])
        takes_it = number % 6 == 5 and bool((whole.arity == 2).all())
        yield episode(rng, whole, untrained[number // 6 % 2] if takes_it else models.Pretrained())
    tiny, *others = rng.spawn(1 + len(_FURTHER))
    yield from tiny_episodes(tiny)
    for own, families in zip(others, _FURTHER, strict=True):
        yield from further_episodes(own, families, real)


def further_episodes(
    rng: Generator, families: Sequence[str], real: Sequence[Graph]
) -> Iterable[Examples]:
    for family in families:
        yield episode(rng, _drawn(rng, family, real), models.Pretrained())


def _drawn(rng: Generator, family: str, real: Sequence[Graph]) -> KnowledgeGraph:
    index = draw_graph(rng, family, real)
    entities = Vocabulary(list(map(str, range(index.num_entities))), "entity")
    relations = Vocabulary(list(map(str, range(len(index.arity)))), "relation")
    return KnowledgeGraph.from_ids(index.facts, entities, relations, index.arity)


def tiny_episodes(rng: Generator) -> Iterable[Examples]:
    """Where coincidences look most like rules. Each hides only a few facts, so it takes many."""
    for _ in range(_TINY):
        yield episode(rng, table_graph(rng, 36, [0] * 11 + [1]), models.Pretrained())


@torch.enable_grad()
def trained(drawn: Sequence[Examples], seed: int = 0) -> Weights:
    """Half of the loss is from one slot alone, which is how candidates are chosen."""
    generator = torch.Generator().manual_seed(seed)
    weights = _initial(generator)
    optimizer = torch.optim.AdamW(
        [w.requires_grad_() for w in weights.values() if w.numel()], 0.01, weight_decay=0.05
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=_STEPS)
    for _ in range(_STEPS):
        chosen = [
            drawn[i] for i in torch.randint(len(drawn), (_EPISODES_PER_STEP,), generator=generator)
        ]
        clues = Clues._make(map(torch.cat, zip(*(own.clues for own in chosen), strict=True)))
        label = torch.cat([own.is_true for own in chosen]).float()
        # An episode counts by the root of its true examples, or the small ones would be drowned.
        weight = torch.cat(
            [own.weight / own.weight[0] / own.is_true.sum().sqrt() for own in chosen]
        )
        views = clues, clues.seen_from(below(clues.arity, generator))
        odds = torch.stack([log_odds(weights, view) for view in views])
        loss = binary_cross_entropy_with_logits(odds, label.expand(2, -1), weight, reduction="sum")
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), float(weight @ label))
        optimizer.step()
        schedule.step()
    return {name: tensor.detach() for name, tensor in weights.items()}


def _initial(generator: torch.Generator) -> Weights:
    shapes = {"slot": (_CHANNELS, len(CLUES)), "fact": (_CHANNELS, _CHANNELS), "out": (_CHANNELS,)}
    weights = {
        name: torch.randn(shape, generator=generator) / shape[-1] ** 0.5
        for name, shape in shapes.items()
    }
    biases = {f"{name}_bias": torch.zeros(shape[:-1]) for name, shape in shapes.items()}
    return weights | biases | {"relation": torch.zeros(0, 2)}


if __name__ == "__main__":
    folder, output = map(Path, sys.argv[1:])
    real = list(map(as_relations, public_graphs(folder)))
    save_file(by_clue(trained(list(episodes(np.random.default_rng(0), real)))), output)
