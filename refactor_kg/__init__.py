"""Find a knowledge graph's missing facts.

Names load on first use, so that `refactor-kg --help` doesn't wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from refactor_kg.errors import RefactorKGError

if TYPE_CHECKING:
    from refactor_kg import models, nn, ops
    from refactor_kg.data import Fact, KnowledgeGraph, datasets, read_facts, write_facts
    from refactor_kg.data.interactions import read_interactions
    from refactor_kg.explain import Explanation
    from refactor_kg.logic import Formula
    from refactor_kg.ops.processes import together
    from refactor_kg.tasks import LinkPredictor, Recommender, load
    from refactor_kg.tasks.audit import audit
    from refactor_kg.tasks.checkpoint import Checkpoint
    from refactor_kg.tasks.markov_logic import MarkovLogicNetwork

__all__ = [
    "Checkpoint",
    "Explanation",
    "Fact",
    "Formula",
    "KnowledgeGraph",
    "LinkPredictor",
    "MarkovLogicNetwork",
    "Recommender",
    "RefactorKGError",
    "audit",
    "datasets",
    "load",
    "models",
    "nn",
    "ops",
    "read_facts",
    "read_interactions",
    "together",
    "write_facts",
]

DEFAULT_METHOD = "hybrid"
DEFAULT_RECOMMENDER = "affinity"

_SUBPACKAGES = ("models", "nn", "ops")
_PACKAGE_OF = {
    "Fact": "data",
    "KnowledgeGraph": "data",
    "datasets": "data",
    "read_facts": "data",
    "write_facts": "data",
    "LinkPredictor": "tasks",
    "load": "tasks",
    "Recommender": "tasks",
    "Checkpoint": "tasks.checkpoint",
    "together": "ops.processes",
    "read_interactions": "data.interactions",
    "audit": "tasks.audit",
    "Explanation": "explain",
    "Formula": "logic",
    "MarkovLogicNetwork": "tasks.markov_logic",
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _PACKAGE_OF:
        return getattr(import_module(f"{__name__}.{_PACKAGE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
