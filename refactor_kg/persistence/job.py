"""What decides a job's result, in brief. A checkpoint and the other processes must match it."""

from __future__ import annotations

import json
from hashlib import blake2b
from typing import Any

import numpy as np
import torch

from refactor_kg.errors import InputError
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.ops import distributed
from refactor_kg.persistence.model_file import Tensors, pack_graph
from refactor_kg.tasks.fitted import Fitted

Job = dict[str, Any]  # JSON values, under the names that an error gives them.


def job_of(fitted: Fitted) -> Job:
    return {
        "graph": graph_digest(fitted.graph),
        "set of validation facts": graph_digest(fitted.valid),
        "method": fitted.method.name,
        "choice of hyper-parameters": json.loads(json.dumps(fitted.method.options())),
        "seed": fitted.seed,
    }


def model_digest(fitted: Fitted | None) -> str | None:
    if fitted is None:
        return None
    return f"{graph_digest(fitted.graph)} {digest(fitted.scorer.state_dict())}"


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
    return " and ".join(name for name in other if not _agree(one.get(name), other[name]))


def _agree(old: Any, new: Any, name: str = "") -> bool:
    """An option that a later release added doesn't count. `arguments` are the user's own."""
    if isinstance(old, dict) and isinstance(new, dict) and name != "arguments":
        return all(key in new and _agree(value, new[key], key) for key, value in old.items())
    return bool(old == new)


def require_same_everywhere(job: Job) -> None:
    """Processes that differ would add up unrelated numbers, without any sign of it."""
    changed = differences(json.loads(first_bytes(json.dumps(job).encode())), job)
    if distributed.highest(bool(changed)):
        raise InputError(
            f"Every process must be given the same job, but one has another {changed or 'input'}."
        )


def first_bytes(content: bytes) -> bytes:
    """What the first process passes."""
    own = np.frombuffer(b"" if distributed.rank() else content, np.uint8)
    return distributed.joined(torch.from_numpy(own.copy())).numpy().tobytes()
