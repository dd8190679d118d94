"""The methods that `LinkPredictor` takes. An instance holds a method's hyper-parameters."""

from collections.abc import Mapping
from typing import Any

from refactor_kg.errors import UnknownNameError
from refactor_kg.models.conditional import Conditional
from refactor_kg.models.factorization import ComplEx, DistMult
from refactor_kg.models.hybrid import Hybrid
from refactor_kg.models.recommending import KPRN, RECOMMENDERS, Affinity
from refactor_kg.models.refactor import ReFactor
from refactor_kg.models.rules import Rules
from refactor_kg.training import Method

__all__ = [
    "KPRN",
    "METHODS",
    "RECOMMENDERS",
    "Affinity",
    "ComplEx",
    "Conditional",
    "DistMult",
    "Hybrid",
    "Method",
    "ReFactor",
    "Rules",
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
    )
}


def method_named(name: str, among: Mapping[str, Any] = METHODS) -> Any:
    if not isinstance(name, str) or name.lower() not in among:
        raise UnknownNameError(f"Unknown method {name!r}. The methods are {', '.join(among)}.")
    return among[name.lower()]
