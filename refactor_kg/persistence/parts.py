"""A scorer in format 2: named parts, each with its kind, version, options and tensors.

Nothing here consults a default, so a file opens as it was saved whatever the defaults become.
"""

import copy
from dataclasses import fields
from typing import Any

import torch

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.method import Composite, Method
from refactor_kg.models.base.protocols import StoresTensors, parts_of
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.base.registry import KINDS, method_named
from refactor_kg.persistence.contents import Contents, NeedsOtherCode, Tensors
from refactor_kg.training import Scorer

_OF_THE_WHOLE = "ensemble"


def pack_model(recipe: Recipe, scorer: Scorer) -> Contents:
    settings = {
        "seed": recipe.seed,
        "target": recipe.target,
        "method": _described(recipe.method),
        "parts": {name: _described(part) for name, part in recipe.parts.items()},
    }
    parts = parts_of(scorer, recipe.method.name)
    groups = {_group_of(name): _stored(part) for name, part in parts.items()}
    if isinstance(recipe.method, Composite):
        groups[_OF_THE_WHOLE] = _stored(scorer)
    return Contents(settings, groups)


def unpack_model(
    contents: Contents, graph: KnowledgeGraph, device: torch.device
) -> tuple[Recipe, Scorer]:
    settings, groups = contents
    stored = {name: groups.get(_group_of(name), {}) for name in settings["parts"]}
    of_kind = {settings["method"]["kind"]: groups.get(_OF_THE_WHOLE, {})}
    of_kind |= {part["kind"]: stored[name] for name, part in settings["parts"].items()}
    method, own = _current(settings["method"], of_kind)
    parts, tensors = {}, {}
    for name, part in settings["parts"].items():
        parts[name], tensors[name] = _current(part, of_kind | {part["kind"]: stored[name]})
    recipe = Recipe(method, parts, settings["seed"], tuple(settings.get("target", ())))
    scorer = recipe.build(graph, device)
    for name, part in parts_of(scorer, method.name).items():
        _load(part, tensors[name])
    if isinstance(method, Composite):
        _load(scorer, own)
    return recipe, scorer


def _described(method: Method) -> dict[str, Any]:
    """An option that is a method itself has its own version, so it is described in turn."""
    inner = {key: value for key, value in vars(method).items() if isinstance(value, Method)}
    return {
        "kind": method.name,
        "version": method.version,
        "options": {key: value for key, value in method.options().items() if key not in inner},
        "methods": {key: _described(value) for key, value in inner.items()},
    }


def _current(described: dict[str, Any], of_kind: dict[str, Tensors]) -> tuple[Method, Tensors]:
    """The method and its tensors, brought to the version that its class has now."""
    name, version = described["kind"], described["version"]
    kind, tensors = _installed(name, version), of_kind.get(name, {})
    inner = {key: _current(value, of_kind)[0] for key, value in described["methods"].items()}
    options = described["options"] | inner
    try:
        for old in range(version, kind.version):
            # A copy, because the method as given and as resolved are each upgraded with them.
            options, tensors = kind.upgraded(old, options, copy.deepcopy(tensors))
    except InputError as error:
        raise NeedsOtherCode(f"has version {version} of the method {name!r}. {error}") from None
    if changed := options.keys() ^ {field.name for field in fields(kind)}:
        raise NeedsOtherCode(
            f"was saved when the method {name!r} had other options ({', '.join(sorted(changed))}). "
            "Its class needs a higher version, and `upgraded` to convert the old one."
        )
    return kind(**options), tensors


def _installed(name: str, version: int) -> Any:
    try:
        kind = method_named(name, KINDS)
    except UnknownNameError:
        raise NeedsOtherCode(
            f"has the method {name!r}, which isn't registered. Import the code that registers it "
            "first, or upgrade refactor_kg if it is one of a newer release's."
        ) from None
    if version > kind.version:
        raise NeedsOtherCode(
            f"has version {version} of the method {name!r}, but the one installed is "
            f"{kind.version}. Upgrade it."
        )
    return kind


def _group_of(part: str) -> str:
    return f"part {part}"


def _stored(scorer: Scorer) -> Tensors:
    return scorer.stored_tensors() if isinstance(scorer, StoresTensors) else scorer.state_dict()


def _load(scorer: Scorer, tensors: Tensors) -> None:
    if isinstance(scorer, StoresTensors):
        scorer.load_stored_tensors(tensors)
    else:
        scorer.load_state_dict(tensors)
