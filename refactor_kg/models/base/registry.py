"""The methods by name, each with the scorer that it configures."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from importlib.metadata import entry_points
from typing import Any

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.method import Composite, Method
from refactor_kg.training import Scorer

ScorerClass = Callable[[Any, KnowledgeGraph], Scorer]

PLUGINS = "refactor_kg.methods"  # The group of entry points in which a package names its methods.
METHODS: dict[str, type[Method]] = {}  # Those of `LinkPredictor`,
RECOMMENDERS: dict[str, type[Method]] = {}  # those of `Recommender`,
KINDS: dict[str, type[Method]] = {}  # and all, with those that are only ever a part of another.

_TABLE_OF_TASK = {"link prediction": METHODS, "recommendation": RECOMMENDERS}
_SCORERS: dict[str, ScorerClass] = {}


def register(method: type[Method], scorer: ScorerClass | None = None) -> None:
    """Make a method known by its `name`, so that it trains, saves and loads like the others.

    Args:
        method: A frozen dataclass that extends `Method`, whose fields are JSON values.
        scorer: The module that has its weights. It is built as `scorer(method, graph)`.
    """
    if not (isinstance(method, type) and issubclass(method, Method) and is_dataclass(method)):
        raise InputError(f"Expected a dataclass that extends Method, not {quote(method)}.")
    name = getattr(method, "name", None)
    if not (isinstance(name, str) and name and name == name.lower()):
        raise InputError(f"{method.__name__} needs a name in lower case, not {quote(name)}.")
    # A notebook defines the same class again whenever its cell is run.
    if name in KINDS and _full_name(KINDS[name]) != _full_name(method):
        raise InputError(f"The name {name!r} belongs to {_full_name(KINDS[name])}. Choose another.")
    if scorer is not None:
        _SCORERS[name] = scorer
    elif not issubclass(method, Composite):
        raise InputError(f"Give the class of its scorer too: register({method.__name__}, scorer).")
    KINDS[name] = _TABLE_OF_TASK.get(method.task, {})[name] = method


def scorer_class(method: Method) -> ScorerClass:
    if getattr(method, "name", None) not in _SCORERS:
        raise UnknownNameError(
            f"{type(method).__name__} isn't registered: call rk.models.register first, with its "
            "class and its scorer's."
        )
    return _SCORERS[method.name]


def method_from(value: Method | str | dict[str, Any]) -> Method:
    """From a method, its name, or its name and options as a model file has them."""
    if isinstance(value, dict) and value.keys() == {"method", "options"}:
        return method_named(value["method"])(**value["options"])
    return value if isinstance(value, Method) else method_named(value)()


def method_named(name: object, among: Mapping[str, Any] = METHODS) -> Any:
    """The class. An installed package that declares the name is imported for it."""
    key = name.lower() if isinstance(name, str) else ""
    if key not in KINDS:
        for plugin in entry_points(group=PLUGINS, name=key):
            plugin.load()
    if key not in among:
        problem = f"Unknown method {name!r}."
        if key in RECOMMENDERS:
            problem = (
                f"The method {name!r} recommends items: give it to Recommender, or to the "
                "command recommend."
            )
        raise UnknownNameError(f"{problem} The methods are {', '.join(among)}.")
    return among[key]


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
