"""Any of PyG's `KGEModel`s as a method."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn
from torch_geometric.nn import kge

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts import FactTable
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.energies.triple_scorer import TripleMethod, TripleScorer
from refactor_kg.training import ResumableBatches
from refactor_kg.training.seeding import seeded


@dataclass(frozen=True)
class PyG(TripleMethod):
    """One of PyG's `KGEModel`s, or your own, trained by its own `loss`.

    Args:
        model: A subclass of `KGEModel`, or the name of one of PyG's. A model file keeps only the
            name, so define or import a class of your own before loading.
        arguments: More for its constructor, as JSON values.
        channels: The width of the entities' and relations' vectors.
        learning_rate: The length of a vector's first step. The optimiser is row-wise AdaGrad.
        batch_size: Facts per step, but never more than a quarter of them.
        epochs: Passes over the facts. By default 25,000 / √facts, and at most 400.

    Example:
        >>> from torch_geometric.nn import RotatE
        >>> rk.LinkPredictor(rk.models.PyG(RotatE, channels=64, arguments={"margin": 2.0}))
        LinkPredictor('pyg', not fitted)
    """

    name: ClassVar[str] = "pyg"

    model: str | type = "RotatE"
    arguments: dict[str, Any] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "model", kge_name(self.model))
        try:
            object.__setattr__(self, "arguments", json.loads(json.dumps({**self.arguments})))
        except TypeError, ValueError:
            raise InputError(
                f"arguments must be a dict of JSON values, not {quote(self.arguments)}."
            ) from None


class OwnLossScorer(TripleScorer):
    module: Any

    def __init__(self, method: PyG, graph: KnowledgeGraph) -> None:
        module = build_kge(method.model, graph, method.channels, method.arguments)
        super().__init__(method, graph, module)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        for batch in self.triple_batches(facts, batches):
            # PyG draws its corruptions from the global generator.
            with seeded(batches.new_seed(), self.device):
                loss = self.module.train().loss(*batch.to(self.device))
            self.module.eval()
            yield loss


def kge_name(model: str | type) -> str:
    """The name by which `build_kge` finds the class. Nothing is ever imported for it."""
    is_class = isinstance(model, type) and issubclass(model, kge.KGEModel)
    name = _name_of(model) if isinstance(model, type) and is_class else model
    if not isinstance(name, str) or model is kge.KGEModel:
        raise InputError(f"Expected a subclass of KGEModel or its name, not {quote(model)}.")
    if name not in (defined := _subclasses(kge.KGEModel)):
        raise UnknownNameError(
            f"No KGEModel named {quote(name)} is defined: import its class first, or choose among "
            f"{', '.join(defined)}."
        )
    return name


def build_kge(
    model: str | type, graph: KnowledgeGraph, channels: int, arguments: dict[str, Any]
) -> nn.Module:
    kind = _subclasses(kge.KGEModel)[name := kge_name(model)]
    try:
        module = kind(len(graph.entities), len(graph.relations), channels, **arguments)
    except TypeError as error:
        raise InputError(
            f"Can't build {name} with the arguments {quote(arguments)}: {error}"
        ) from None
    for table in module.modules():
        if isinstance(table, nn.Embedding):
            table.sparse = True
    return module


def _name_of(kind: type) -> str:
    is_pygs = getattr(kge, kind.__name__, None) is kind
    return kind.__name__ if is_pygs else f"{kind.__module__}.{kind.__qualname__}"


def _subclasses(base: Any) -> dict[str, type]:
    """Of two classes with one name, as in a notebook, the later one."""
    found: dict[str, type] = {}
    for kind in base.__subclasses__():
        found |= {_name_of(kind): kind, **_subclasses(kind)}
    return found
