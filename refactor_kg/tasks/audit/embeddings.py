"""Clues from the default model's embeddings. They see past the hubs at which walks stop."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from torch.linalg import vecdot
from torch_geometric.utils import segment

from refactor_kg.evaluation.split import Split
from refactor_kg.facts import FactTable
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models import RAM, ComplEx, Hybrid
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.embeddings.multilinear import EntityVectors
from refactor_kg.ops.distributed import ALONE
from refactor_kg.tasks.audit.blocks import shared
from refactor_kg.tasks.audit.corruptions import FOLDS, TrainingSet
from refactor_kg.training import Run
from refactor_kg.training.negative_sampling import popular_entities, uniform_entities

EMBEDDED_SLOTS = range(2000, 1_500_000)  # On fewer they add nothing, and on more take too long.
_WELL_KNOWN = 10  # Other facts of an entity.
_EPOCHS, _MOST_QUERIES = 8, 2_000_000
_NEGATIVES, _SLOTS_AT_ONCE = 256, 2**12


def density(facts: FactTable) -> float:
    """From 0 to 1: how far the facts that join only well-known entities are a majority."""
    least = segment(facts.member.bincount()[facts.member].float(), facts.ptr, "min")
    return max(0.0, 2 * float((least > _WELL_KNOWN).float().mean()) - 1)


def embedding_clues(
    graph: KnowledgeGraph, examples: TrainingSet, run: Run, device: torch.device
) -> Tensor:
    """`[slots, 2]`: the entity's score and its lead over sampled others, by embeddings that never
    saw the example's fold. No column on a sparse graph, where they only memorise."""
    slots = len(graph.table.member)
    clues = torch.zeros(len(examples.facts.member), 2, dtype=torch.half)
    if slots not in EMBEDDED_SLOTS or not density(graph.table) or run.is_late():
        return clues[:, :0]
    epochs = min(_EPOCHS, _MOST_QUERIES // slots)
    small = ComplEx(64, None, learning_rate=0.3, batch_size=512, epochs=epochs, sampled=True)
    method = Hybrid(embeddings=small, ram=RAM(32, epochs=epochs))
    if (part := Recipe.resolve(method, graph, run.seed).parts.get("embeddings")) is None:
        return clues[:, :0]
    recipe, seconds = Recipe.resolve(part, graph, run.seed), run.clock.seconds_left / FOLDS

    def describe(fold: int) -> None:
        scorer, is_own = cast(EntityVectors, recipe.build(graph, device)), examples.fold == fold
        others = Split.of_all(graph.table[~is_own[: examples.num_real]])
        with torch.enable_grad():
            scorer.fit(others, replace(run.within(seconds), shard=ALONE))
        vectors, generator = scorer.eval().entity_vectors(), run.generator()
        uniform = uniform_entities(graph.num_nodes, _NEGATIVES, generator)
        drawn = vectors[torch.cat([uniform, popular_entities(graph.table, _NEGATIVES, generator)])]
        for block in examples.slots(is_own.nonzero()[:, 0])[1].split(_SLOTS_AT_ONCE):
            queries = examples.facts.queries(block).to(device)
            wanted = scorer.query_vectors(queries, lambda ids: vectors[ids])
            score = vecdot(wanted, vectors[queries.answer])
            lead = score - (wanted @ drawn.t()).logsumexp(1)
            clues[block] = torch.stack([score, lead], 1).cpu().half()

    return shared("Asking the embeddings", range(FOLDS), describe, clues, run.shard)
