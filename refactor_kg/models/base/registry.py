"""The methods by name, each with the scorer that it configures."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from importlib.metadata import entry_points
from typing import Any, TypeGuard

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

    Example:
        >>> rk.models.register(rk.models.RAM, rk.models.RoleAwareEmbeddings)
        >>> rk.LinkPredictor("ram")
        LinkPredictor('ram', not fitted)
    """
    if not (isinstance(method, type) and issubclass(method, Method) and is_dataclass(method)):
        raise InputError(f"Expected a dataclass that extends Method, not {quote(method)}.")
    name = getattr(method, "name", None)
    if not (isinstance(name, str) and re.fullmatch(r"[a-z0-9_.-]+", name)):
        raise InputError(
            f"{method.__name__} needs a name of lower-case letters, digits, _, . and -, "
            f"not {quote(name)}."
        )
    # A notebook defines the same class again whenever its cell is run.
    if name in KINDS and _full_name(KINDS[name]) != _full_name(method):
        raise InputError(f"The name {name!r} belongs to {_full_name(KINDS[name])}. Choose another.")
    if callable(scorer):
        _SCORERS[name] = scorer
    elif not issubclass(method, Composite):
        raise InputError(f"Give the class of its scorer too: register({method.__name__}, scorer).")
    KINDS[name] = _TABLE_OF_TASK.get(method.task, {})[name] = method


def scorer_class(method: Method) -> ScorerClass:
    # A subclass with further options would train under its parent's name, but never load.
    name = getattr(method, "name", None)
    if name not in _SCORERS or _option_names(type(method)) != _option_names(KINDS[name]):
        raise UnknownNameError(
            f"{type(method).__name__} isn't registered: give it a name of its own, and call "
            "rk.models.register with its class and its scorer's."
        )
    return _SCORERS[method.name]


def described(method: Method) -> dict[str, Any]:
    """As JSON values, for an option that may be one of several methods. `method_from` reads it."""
    return {"method": method.name, "options": method.options()}


def is_description(value: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(value, dict) and value.keys() == {"method", "options"}


def method_from(value: Method | str | dict[str, Any]) -> Method:
    """From a method, its name, or what `described` gives."""
    if is_description(value):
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


def _option_names(kind: Any) -> set[str]:
    return {field.name for field in fields(kind)}


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
