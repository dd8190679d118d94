"""What decides a job's result, in brief. A checkpoint and the other processes must match it."""

import json
from hashlib import blake2b
from typing import Any

import torch

from refactor_kg.errors import InputError
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.ops.distributed import Shard
from refactor_kg.persistence.contents import Tensors, pack_graph
from refactor_kg.training import Scorer

Job = dict[str, Any]  # JSON values, under the names that an error gives them.


def job_of(recipe: Recipe, graph: KnowledgeGraph, valid: KnowledgeGraph | None) -> Job:
    parts = {name: [part.version, part.options()] for name, part in recipe.parts.items()}
    return {
        "graph": graph_digest(graph),
        "set of validation facts": graph_digest(valid),
        "method": recipe.method.name,
        "choice of hyper-parameters": json.loads(json.dumps(parts)),
        "seed": recipe.seed,
        "target": list(recipe.target),
    }


def model_digest(scorer: Scorer | None) -> str | None:
    if scorer is None:
        return None
    return f"{graph_digest(scorer.graph)} {digest(scorer.state_dict())}"


def graph_digest(graph: KnowledgeGraph | None) -> str | None:
    """The order of the facts counts, as it does in training."""
    return None if graph is None else digest(pack_graph(graph))


def digest(tensors: Tensors) -> str:
    state = blake2b(digest_size=16)
    for name, tensor in tensors.items():
        state.update(f"{name} {tensor.shape}".encode())
        state.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return state.hexdigest()


def differences(one: Job, other: Job) -> str:
    return " and ".join(name for name in other if one.get(name) != other[name])


def require_same_everywhere(job: Job, shard: Shard) -> None:
    """Processes that differ would add up unrelated numbers, without any sign of it."""
    changed = differences(json.loads(shard.bytes_of_first(json.dumps(job).encode())), job)
    if shard.highest(bool(changed)):
        raise InputError(
            f"Every process must be given the same job, but one has another {changed or 'input'}."
        )
