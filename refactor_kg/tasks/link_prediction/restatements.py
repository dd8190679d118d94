"""Paths that say the same, because the graph stores some of their facts both ways."""

import math
from collections import defaultdict
from dataclasses import replace

import torch

from refactor_kg.explain import Explanation, Path
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.probability.mirroring import Mirroring
from refactor_kg.tasks.inputs import table_of


def without_restatements(
    explanation: Explanation, graph: KnowledgeGraph, mirroring: Mirroring
) -> list[Path]:
    """Its `all_reasons`, where those that differ only in mirrors are one, with the credit of all.

    With `parent_of` and `child_of`, a path of two steps would otherwise be listed four times. The
    form that is kept is the one that `via` asks for, or else that with the earlier names.
    """
    reasons, via, known = explanation.all_reasons, explanation.via, mirroring.graph_index.known
    cited = list(dict.fromkeys(fact for path in reasons for fact in path.facts))
    if not cited or (mirroring.partner < 0).all():
        return reasons
    table = table_of(graph, cited)
    own, mirror = known.places(table), known.places(mirroring.mirrors(table))
    place = dict(zip(cited, own.tolist(), strict=True))
    first = torch.minimum(own, mirror).where(mirror >= 0, own)
    meaning = dict(zip(cited, first.tolist(), strict=True))

    forms = defaultdict(list)
    for path in reasons:  # An inferred fact has no place in the graph, and stands for itself.
        forms[frozenset(meaning[f] if place[f] >= 0 else f for f in path.facts)].append(path)

    def preference(path: Path) -> tuple[bool, int]:
        is_asked_for = via is None or any(map(via.is_in, path.facts))
        return not is_asked_for, sum(map(place.__getitem__, path.facts))

    joined = (
        replace(
            min(same, key=preference),
            contribution=math.fsum(path.contribution for path in same),
            violations=math.fsum(path.violations for path in same),
        )
        for same in forms.values()
    )
    return sorted(joined, key=lambda path: path.strength, reverse=True)
