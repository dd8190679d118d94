"""Generated graphs of any size, with power-law degrees, one huge hub and some rules to learn."""

import numpy as np
import torch

from refactor_kg import KnowledgeGraph
from refactor_kg.facts import FactTable, Vocabulary
from refactor_kg.facts.answers import distinct_facts

FACTS_PER_ENTITY = 5
_TYPES = 20


def power_law_graph(num_entities: int, num_relations: int = 1000, seed: int = 0) -> KnowledgeGraph:
    """Five facts an entity, in random order. A fifth of the entities point at `e0`.

    Half of the relations join random entities of two types, so only popularity predicts them.
    A quarter reverse one of those, and a quarter are shortcuts over two.
    """
    random, size = np.random.default_rng(seed), FACTS_PER_ENTITY * num_entities
    num_plain, num_derived = num_relations - 2 * (num_relations // 4), num_relations // 4

    def skewed(bound: int, count: int, exponent: float) -> np.ndarray:
        return (bound * random.random(count) ** exponent).astype(np.int64)

    relation = skewed(num_plain, int(0.7 * size), 2)
    kinds, per_type = random.integers(_TYPES, size=(2, num_plain)), num_entities // _TYPES
    head, tail = (
        _TYPES * skewed(per_type, len(relation), exponent) + kind[relation]
        for kind, exponent in zip(kinds, (1.2, 3), strict=True)
    )
    plain = np.stack([head, relation, tail], 1)
    reversible = plain[(relation % 2 == 1) & (random.random(len(plain)) < 0.6)]
    reverses = reversible[:, ::-1].copy()
    reverses[:, 1] = num_plain + reverses[:, 1] // 2 % num_derived
    shortcuts = _shortcuts(plain, num_entities, int(0.2 * size), random)
    shortcuts[:, 1] = num_plain + num_derived + shortcuts[:, 1] % num_derived
    rows = random.permutation(np.concatenate([plain, reverses, shortcuts]))
    hub = np.zeros((num_entities // 5, 3), np.int64)
    hub[:, 0] = 1 + random.permutation(num_entities - 1)[: len(hub)]
    rows = torch.from_numpy(np.concatenate([hub, rows]))
    facts = FactTable.from_rows(rows[:, 1], rows[:, ::2])
    kept = distinct_facts(facts).sort().values[:size]
    return KnowledgeGraph.from_ids(
        facts[kept[torch.from_numpy(random.permutation(len(kept)))]],
        Vocabulary([f"e{number}" for number in range(num_entities)], "entity"),
        Vocabulary([f"r{number}" for number in range(num_relations)], "relation"),
        torch.full((num_relations,), 2),
    )


def power_law_interactions(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The user and the item of `size` sales, among `count` of each. Few items have most sales."""
    random = np.random.default_rng(0)
    return random.integers(count, size=size), (count * random.random(size) ** 3).astype(int)


def _shortcuts(
    plain: np.ndarray, num_entities: int, count: int, random: np.random.Generator
) -> np.ndarray:
    """From the start to the end of random two-hop paths, with the first hop's relation."""
    by_head = plain[plain[:, 0].argsort()]
    first = np.searchsorted(by_head[:, 0], np.arange(num_entities + 1))
    hop = plain[first[plain[:, 2] + 1] > first[plain[:, 2]]]
    hop = hop[random.integers(len(hop), size=count)]
    onward = by_head[random.integers(first[hop[:, 2]], first[hop[:, 2] + 1])]
    return np.stack([hop[:, 0], hop[:, 1], onward[:, 2]], 1)
