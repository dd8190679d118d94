"""Inputs of one size for every kind of call. Each is made when it is first needed."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import refactor_kg as rk
from benchmarks.support.power_law import FACTS_PER_ENTITY, power_law_graph, power_law_interactions
from benchmarks.support.smokers import QUERY, SMOKERS, smoking_and_cancer

STEPS, QUERIES, RELATIONS = 20, 200, 200


class Workload:
    def __init__(self, num_facts: int, folder: Path, num_relations: int = RELATIONS) -> None:
        self.num_facts, self.folder, self.num_relations = num_facts, folder, num_relations
        self.models: dict[str, object] = {}

    @cached_property
    def _split(self) -> tuple[rk.KnowledgeGraph, rk.KnowledgeGraph]:
        whole = power_law_graph(self.num_facts // FACTS_PER_ENTITY, self.num_relations)
        return whole.split(QUERIES / 2 / whole.num_facts, seed=0)

    @property
    def graph(self) -> rk.KnowledgeGraph:
        return self._split[0]

    @property
    def test(self) -> rk.KnowledgeGraph:
        return self._split[1]

    @cached_property
    def new_graph(self) -> rk.KnowledgeGraph:
        return power_law_graph(self.graph.num_nodes, self.num_relations, seed=1)

    @cached_property
    def missing(self) -> list[rk.Fact]:
        return self.test.facts()

    @cached_property
    def known(self) -> rk.Fact:
        return self.graph.with_table(self.graph.table[torch.arange(1)]).facts()[0]

    @cached_property
    def queries(self) -> list[rk.Fact]:
        facts = [(fact.relation, *fact.entities) for fact in self.missing]
        return [rk.Fact(r, *ends) for r, h, t in facts for ends in ((h, None), (None, t))]

    @cached_property
    def rare_relation(self) -> str:
        """One with about as many facts at any size, so that `complete` has as many queries."""
        sizes = self.graph.table.relation.bincount()
        return self.graph.relations[int((sizes - QUERIES).abs().argmin())]

    @property
    def two_hops(self) -> str:
        return f"{self.known.relation}({self.known.entities[0]}, ?x) & r1(?x, ?y)"

    @property
    def past_the_hub(self) -> str:
        return "r0(?x, e0) & (r1(?x, ?y) | r2(?x, ?y)) & !r3(?y, e1)"

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """Twenty to a user. A quarter of the graph's entities are items, with power-law sales."""
        user, item = power_law_interactions(self.num_facts, self.num_facts // 20)
        return pd.DataFrame(
            {"user": [f"user{u}" for u in user], "item": [f"e{i}" for i in item.tolist()]}
        )

    @cached_property
    def users(self) -> list[str]:
        return list(self.interactions["user"].unique()[:QUERIES])

    @cached_property
    def facts_file(self) -> Path:
        rk.write_facts(self.graph, path := self.folder / "facts.tsv")
        return path

    @cached_property
    def test_file(self) -> Path:
        rk.write_facts(self.test, path := self.folder / "test.tsv")
        return path

    @cached_property
    def interactions_file(self) -> Path:
        self.interactions.to_csv(path := self.folder / "interactions.csv", index=False)
        return path

    @cached_property
    def mln_file(self) -> Path:
        (path := self.folder / "smokers.mln").write_text(SMOKERS.format(0.65, 0.2))
        return path

    @cached_property
    def databases(self) -> tuple[Path, Path]:
        """Smokers whose friendships are the graph's facts: in full, and with half of the habits."""
        random, people = np.random.default_rng(0), self.graph.num_nodes
        pairs = self.graph.table.member.view(-1, 2).tolist()
        friends = "".join(f"Friends(P{x}, P{y})\n" for x, y in pairs)
        smokes, cancer = smoking_and_cancer(random, people)
        habits, diagnoses = (
            [f"{'' if value else '!'}{name}(P{i})\n" for i, value in enumerate(values)]
            for name, values in zip(QUERY, (smokes, cancer), strict=True)
        )
        train, test = self.folder / "train.db", self.folder / "test.db"
        train.write_text("".join([friends, *habits, *diagnoses]))
        test.write_text("".join([friends, *habits[1::2]]))
        return train, test
