"""A dataset's splits, and their queries."""

from pathlib import Path

import refactor_kg as rk


def read_splits(folder: Path, layout: str = "triples") -> list[rk.KnowledgeGraph]:
    return [rk.read_facts(folder / f"{s}.txt", layout=layout) for s in ("train", "valid", "test")]


def slot_queries(graph: rk.KnowledgeGraph) -> list[rk.Fact]:
    return [
        rk.Fact(fact.relation, *fact.entities[:slot], None, *fact.entities[slot + 1 :])
        for fact in graph.facts()
        for slot in range(len(fact.entities))
    ]
