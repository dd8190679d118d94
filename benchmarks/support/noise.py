"""Graphs with false facts: NeuRAN's files, and type-correct ones made here."""

import random
from collections import defaultdict
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

import refactor_kg as rk

NOISE_FILES = ["WN18RR:10", "WN18RR:20", "WN18RR:40", "FB15k-237:10"]

Noisy = tuple[rk.KnowledgeGraph, set[rk.Fact]]  # A graph, and its false facts.


def with_noise_file(data: Path, name: str) -> Noisy:
    """`name` is a graph and a percentage, as in `NOISE_FILES`."""
    graph, _, percent = name.partition(":")
    clean = rk.read_facts(data / "transductive" / graph / "train.txt")
    noise = rk.read_facts(data / "noise" / graph / f"noise_{percent}.txt")
    return clean + noise, set(noise.facts()) - set(clean.facts())


def with_type_correct_noise(
    clean: rk.KnowledgeGraph, percent: int, replacing: bool = False, seed: int = 0
) -> Noisy:
    """Copies of random facts, with one slot refilled from another fact of the same relation.

    With `replacing`, the facts that were copied go.
    """
    facts, draw = clean.facts(), random.Random(seed)
    by_relation, true, source_of = defaultdict(list), set(facts), {}
    for fact in facts:
        by_relation[fact.relation].append(fact)
    while len(source_of) < percent * len(facts) // 100:
        fact = draw.choice(facts)
        entities, slot = list(fact.entities), draw.randrange(len(fact.entities))
        entities[slot] = draw.choice(by_relation[fact.relation]).entities[slot]
        if (false := rk.Fact(fact.relation, *entities)) not in true:
            source_of[false] = fact
    gone = set(source_of.values()) if replacing else set()
    kept = [fact for fact in facts if fact not in gone]
    return rk.KnowledgeGraph.from_facts([*kept, *source_of]), set(source_of)


def detection(facts: pd.Series, suspicion: pd.Series, false: set[rk.Fact]) -> tuple[float, float]:
    """ROC AUC, and the share of false facts among as many of the most suspicious."""
    is_false = facts.map(false.__contains__)
    worst = suspicion.nlargest(len(false)).index
    return float(roc_auc_score(is_false, suspicion)), float(is_false[worst].mean())
