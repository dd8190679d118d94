"""The methods that `LinkPredictor` takes. An instance holds a method's hyper-parameters."""

from refactor_kg.errors import UnknownNameError
from refactor_kg.models.conditional import Conditional
from refactor_kg.models.factorization import ComplEx, DistMult
from refactor_kg.models.hybrid import Hybrid
from refactor_kg.models.refactor import ReFactor
from refactor_kg.models.rules import Rules
from refactor_kg.training import Method

__all__ = [
    "METHODS",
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


def method_named(name: str) -> type[Method]:
    if not isinstance(name, str) or name.lower() not in METHODS:
        raise UnknownNameError(f"Unknown method {name!r}. The methods are {', '.join(METHODS)}.")
    return METHODS[name.lower()]
