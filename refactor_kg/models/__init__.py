"""The methods that `LinkPredictor` takes. An instance holds a method's hyper-parameters."""

from collections.abc import Mapping
from typing import Any

from refactor_kg.errors import UnknownNameError
from refactor_kg.models.conditional import Conditional
from refactor_kg.models.factorization import ComplEx, DistMult
from refactor_kg.models.hybrid import Hybrid
from refactor_kg.models.hype import HypE
from refactor_kg.models.hypermln import HyperMLN
from refactor_kg.models.neuran import NeuRAN
from refactor_kg.models.pyg import PyG
from refactor_kg.models.query2box import Query2Box
from refactor_kg.models.ram import RAM
from refactor_kg.models.recommending import KPRN, RECOMMENDERS, Affinity
from refactor_kg.models.refactor import ReFactor
from refactor_kg.models.rules import Rules
from refactor_kg.models.translation import TransE, TransH
from refactor_kg.training import Method

__all__ = [
    "KPRN",
    "METHODS",
    "RAM",
    "RECOMMENDERS",
    "Affinity",
    "ComplEx",
    "Conditional",
    "DistMult",
    "Hybrid",
    "HypE",
    "HyperMLN",
    "Method",
    "NeuRAN",
    "PyG",
    "Query2Box",
    "ReFactor",
    "Rules",
    "TransE",
    "TransH",
    "method_from",
    "method_named",
]

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        Hybrid,
        Conditional,
        Rules,
        ReFactor,
        DistMult,
        ComplEx,
        TransE,
        TransH,
        NeuRAN,
        PyG,
        RAM,
        HypE,
        HyperMLN,
        Query2Box,
    )
}


def method_from(value: Method | str | dict[str, Any]) -> Method:
    """From a method, its name, or its name and options as a model file has them."""
    if isinstance(value, dict) and value.keys() == {"method", "options"}:
        return method_named(value["method"])(**value["options"])
    return value if isinstance(value, Method) else method_named(value)()


def method_named(name: object, among: Mapping[str, Any] = METHODS) -> Any:
    if not isinstance(name, str) or name.lower() not in among:
        raise UnknownNameError(f"Unknown method {name!r}. The methods are {', '.join(among)}.")
    return among[name.lower()]
