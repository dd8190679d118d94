"""AUC-PR on ExpressGNN's splits, and on validation sets cut from their training data."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
from sklearn.metrics import average_precision_score

import refactor_kg as rk

_HIDDEN_EVIDENCE = ["hasPosition", "inPhase", "tempAdvisedBy"]
_VALIDATION_SWEEPS = 32

type Truth = dict[rk.Fact, bool]


class World(NamedTuple):
    evidence: Truth
    labels: Truth


def auc_pr(
    name: str, l2: float | None, given: bool, data: Path, scratch: Path
) -> Iterator[list[object]]:
    """Each split, with weights learned from all the others."""
    worlds = _worlds(data, name)
    for split, test in worlds.items():
        mln, start = _network(data, name, split), time.process_time()
        query = sorted({fact.relation for fact in test.labels})
        if not given:
            others = [world for other, world in worlds.items() if other != split]
            mln.fit(_training_files(others, scratch), query, l2)
        frame = mln.infer(data / "mln" / name / split / "facts", query)
        auc = _auc(dict(zip(frame.fact, frame.probability, strict=True)), test.labels)
        yield [split, auc, f"{frame.converged.mean():.0%}", f"{time.process_time() - start:.0f}"]


def prior_validation(data: Path, scratch: Path) -> Iterator[list[object]]:
    """UW-CSE's rows read no label. A row of Cora reads only those of one training split."""
    areas = [_with_hidden_evidence(world) for world in _worlds(data, "uw_cse").values()]
    sets = [("UW-CSE, hidden evidence", _network(data, "uw_cse", "ai"), areas)]
    for split, world in _worlds(data, "cora").items():
        sets.append((f"Cora {split}, halves", _network(data, "cora", split), _halves(world)))
    for title, mln, worlds in sets:
        yield [title, *(_cross_validated(mln, worlds, l2, scratch) for l2 in (0.1, 1, 10, None))]


def _cross_validated(
    mln: rk.MarkovLogicNetwork, worlds: list[World], l2: float | None, scratch: Path
) -> float:
    scores, query = [], sorted({fact.relation for world in worlds for fact in world.labels})
    for held_out in worlds:
        mln.fit(_training_files([w for w in worlds if w is not held_out], scratch), query, l2)
        evidence = _written(held_out.evidence, scratch / "held-out.db")
        frame = mln.infer(evidence, query, "gibbs", sweeps=_VALIDATION_SWEEPS)
        found, labels = dict(zip(frame.fact, frame.probability, strict=True)), held_out.labels
        if all(labels.values()):  # Hidden evidence lists only what is true.
            labels = dict.fromkeys(found, False) | labels
        scores.append(_auc(found, labels))
    return float(np.mean(scores))


def _with_hidden_evidence(world: World) -> World:
    hidden = {f: value for f, value in world.evidence.items() if f.relation in _HIDDEN_EVIDENCE}
    return World({f: value for f, value in world.evidence.items() if f not in hidden}, hidden)


def _halves(world: World) -> list[World]:
    """Cora's citations in two sets of about equal size. Those of one paper stay together."""
    same = (f.entities for f, value in world.evidence.items() if value and f.relation == "SameBib")
    papers = sorted(nx.connected_components(nx.Graph(same)), key=len, reverse=True)
    halves = []
    for turns in ((0, 3), (1, 2)):
        cited = set().union(*(paper for rank, paper in enumerate(papers) if rank % 4 in turns))
        fields = (f.entities for f in world.evidence if f.relation in ("Author", "Title", "Venue"))
        names = cited | {field for citation, field in fields if citation in cited}
        halves.append(World(*(_about(names, truth) for truth in world)))
    return halves


def _about(names: set[str | None], truth: Truth) -> Truth:
    return {
        fact: value
        for fact, value in truth.items()
        if names.issuperset(fact.entities[: 1 if fact.relation.startswith("HasWord") else None])
    }


def _auc(found: dict[rk.Fact, float], labels: Truth) -> float:
    # An atom about a constant that the evidence never names is ranked last, and not left out.
    scores = [found.get(fact, 0.0) for fact in labels]
    return float(average_precision_score(list(labels.values()), scores))


def _network(data: Path, name: str, split: str) -> rk.MarkovLogicNetwork:
    parts = ((data / "mln" / name / split / part).read_text() for part in ("predicates", "rules"))
    return rk.MarkovLogicNetwork.parse("\n".join(parts))


def _worlds(data: Path, name: str) -> dict[str, World]:
    splits = sorted(path for path in (data / "mln" / name).iterdir() if path.is_dir())
    return {path.name: World(_read(path / "facts"), _read(path / "queries")) for path in splits}


def _read(path: Path) -> Truth:
    lines = filter(None, map(str.strip, path.read_text().splitlines()))
    return {rk.Fact.parse(line.lstrip("!")): not line.startswith("!") for line in lines}


def _written(truth: Truth, path: Path) -> Path:
    path.write_text("".join(f"{'' if value else '!'}{fact}\n" for fact, value in truth.items()))
    return path


def _training_files(worlds: list[World], scratch: Path) -> list[Path]:
    return [_written(w.evidence | w.labels, scratch / f"{i}.db") for i, w in enumerate(worlds)]
