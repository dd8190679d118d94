"""Refusing a graph that training couldn't finish, before the time is spent."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from refactor_kg.errors import LimitError
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.tasks.link_prediction.control_groups import memory_limits
from refactor_kg.training import Scorer

MAX_ENTITIES = 2**24  # Ranking counts competitors in float32.
MAX_RELATIONS, MAX_FACTS = 100_000, 100_000_000
_BYTES_PER_SLOT, _BYTES_PER_ENTITY = 100, 400  # The least that a method's indexes and scores take.
_COPIES_OF_WEIGHTS = 2  # The best so far, and the optimiser's state.
_ADVICE = (
    "Use a part of the graph or a narrower model, or give it more memory: a container's limit and "
    "`ulimit -v` count too."
)


def require_within_limits(graph: KnowledgeGraph) -> None:
    counts = {
        "entities": (len(graph.entities), MAX_ENTITIES),
        "relations": (len(graph.relations), MAX_RELATIONS),
        "facts": (graph.num_facts, MAX_FACTS),
    }
    for what, (count, limit) in counts.items():
        if count > limit:
            raise LimitError(
                f"The model would have {count:,} {what}, over the limit of {limit:,}. Use a "
                "part of the graph, or check that its columns were read in the right order."
            )


def require_memory(scorer: Scorer) -> None:
    """The estimate errs low, so that no job which would fit is refused."""
    graph = scorer.graph
    weights = sum(weight.nbytes for weight in scorer.parameters() if weight.is_cpu)
    needed = _BYTES_PER_SLOT * len(graph.table.member) + _BYTES_PER_ENTITY * len(graph.entities)
    needed += _COPIES_OF_WEIGHTS * weights
    if needed > (left := memory_left()):
        raise LimitError(
            f"Training on {graph.num_facts:,} facts about {len(graph.entities):,} entities needs "
            f"at least {needed / 1e6:,.0f} MB more memory, but only {left / 1e6:,.0f} MB are left. "
            + _ADVICE
        )


def memory_left() -> int:
    """For this process: of the machine's, its container's, and its own address space."""
    process = psutil.Process()
    used = process.memory_info()
    left = [limit - used.rss for limit in (psutil.virtual_memory().total, *memory_limits())]
    if psutil.LINUX and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        left.append(cap - used.vms)
    return max(0, min(left))


@contextmanager
def memory_errors_explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Torch's allocator for the CPU raises no class of its own.
        is_full = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (is_full or "DefaultCPUAllocator" in str(error)):
            raise
        raise LimitError(f"Training ran out of memory. {_ADVICE}") from error
