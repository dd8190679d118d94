"""Find a knowledge graph's missing facts.

Names load on first use, so that `refactor-kg --help` doesn't wait for torch.
"""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from refactor_kg.errors import RefactorKGError

if TYPE_CHECKING:
    from refactor_kg import datasets, models, nn, ops
    from refactor_kg.explain import Explanation
    from refactor_kg.facts import Fact
    from refactor_kg.graph import KnowledgeGraph
    from refactor_kg.io.interactions.reading import read_interactions
    from refactor_kg.io.reading import read_facts
    from refactor_kg.io.writing import write_facts
    from refactor_kg.logic import Formula
    from refactor_kg.ops.distributed import together
    from refactor_kg.persistence.checkpoint import Checkpoint
    from refactor_kg.tasks import LinkPredictor, Recommender, load
    from refactor_kg.tasks.audit.report import audit
    from refactor_kg.tasks.markov_logic.network import MarkovLogicNetwork

__version__ = "0.2.0"

# PyG scripts a few of its own functions as it loads. Nothing here calls them.
warnings.filterwarnings("ignore", "`torch.jit.script` is not supported", FutureWarning)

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

_SUBPACKAGES = ("datasets", "models", "nn", "ops")
_PACKAGE_OF = {
    "Fact": "facts",
    "KnowledgeGraph": "graph",
    "read_facts": "io.reading",
    "write_facts": "io.writing",
    "LinkPredictor": "tasks",
    "load": "tasks",
    "Recommender": "tasks",
    "Checkpoint": "persistence.checkpoint",
    "together": "ops.distributed",
    "read_interactions": "io.interactions.reading",
    "audit": "tasks.audit.report",
    "Explanation": "explain",
    "Formula": "logic",
    "MarkovLogicNetwork": "tasks.markov_logic.network",
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _PACKAGE_OF:
        return getattr(import_module(f"{__name__}.{_PACKAGE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
