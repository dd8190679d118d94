"""The methods that `LinkPredictor` takes. An instance holds a method's hyper-parameters."""

from collections.abc import Mapping
from typing import Any

from refactor_kg.errors import UnknownNameError
from refactor_kg.models.conditional.method import Conditional
from refactor_kg.models.embeddings.factorization import ComplEx, DistMult
from refactor_kg.models.embeddings.hype import HypE
from refactor_kg.models.embeddings.ram import RAM
from refactor_kg.models.energies.neuran import NeuRAN
from refactor_kg.models.energies.pyg import PyG
from refactor_kg.models.energies.translation import TransE, TransH
from refactor_kg.models.ensemble.hybrid import Hybrid
from refactor_kg.models.hypermln.method import HyperMLN
from refactor_kg.models.query2box.method import Query2Box
from refactor_kg.models.recommending import KPRN, RECOMMENDERS, Affinity
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.models.rules.method import Rules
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
        problem = f"Unknown method {name!r}."
        if str(name).lower() in RECOMMENDERS:
            problem = (
                f"The method {name!r} recommends items: give it to Recommender, or to the "
                "command recommend."
            )
        raise UnknownNameError(f"{problem} The methods are {', '.join(among)}.")
    return among[name.lower()]
