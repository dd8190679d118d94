"""Hyper-parameters from `--set`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from refactor_kg.errors import InputError

_CONSTANTS = {"none": None, "null": None, "true": True, "false": False}


def configured_method(
    name: str, settings: list[str], among: Mapping[str, Any] | None = None
) -> Any:
    """The method with hyper-parameters given as NAME=VALUE."""
    from refactor_kg.models.base.registry import METHODS, method_named

    method: Any = method_named(name, among or METHODS)()
    own = [setting for setting in settings if "." not in setting.partition("=")[0]]
    # The method's own come first, because one of them may choose what a part is.
    for group in (own, [setting for setting in settings if setting not in own]):
        known, changes = list(_names(asdict(method))), defaultdict[str, dict[str, Any]](dict)
        for setting in group:
            path, equals, text = setting.partition("=")
            path = path.strip().replace("-", "_")
            if not (equals and (path in known or path in asdict(method))):
                raise InputError(
                    f"Can't use --set {setting!r}: expected NAME=VALUE, where {name} has the names "
                    f"{', '.join(known)}."
                )
            part, _, key = path.rpartition(".")
            changes[part][key] = _value(text.strip())
        parts = {
            part: replace(getattr(method, part), **new) for part, new in changes.items() if part
        }
        # Built anew, since a method may derive some defaults from its other options.
        method = type(method)(**changes[""]) if group is own else replace(method, **parts)
    return method


def _names(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        yield from (f"{name}.{key}" for key in value) if isinstance(value, dict) else [name]


def _value(text: str) -> Any:
    try:
        return _CONSTANTS[text.lower()] if text.lower() in _CONSTANTS else json.loads(text)
    except ValueError:
        return text
