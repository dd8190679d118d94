"""Options that several commands share."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from refactor_kg.errors import InputError

if TYPE_CHECKING:
    from refactor_kg.data import KnowledgeGraph
    from refactor_kg.data.interactions import Interactions
    from refactor_kg.tasks import LinkPredictor

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file from fit or transfer.")]
FactPaths = Annotated[
    list[Path],
    Argument(metavar="FACTS...", help="TSV, CSV, JSON Lines, Parquet, N-Triples or Turtle."),
]
ModelOutput = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
TableOutput = Annotated[
    Path | None,
    Option("--output", "-o", help="Write a .tsv, .csv, .jsonl or .parquet file instead."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
MaxMinutes = Annotated[float | None, Option(help="Stop training by then.")]
Device = Annotated[str, Option(help="Where to compute.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]

Layout = Annotated[str, Option(help="triples, or nary: a relation and then its entities.")]
Columns = Annotated[
    str | None, Option(help="The columns to read, by name or position from 0, such as 0,1,2.")
]
Separator = Annotated[str | None, Option(help="The character between cells; \\t for a tab.")]
Encoding = Annotated[str, Option(help="The files' text encoding.")]
Quoted = Annotated[
    bool | None, Option("--quoted/--unquoted", help="Whether double quotes enclose cells.")
]


@dataclass(frozen=True)
class FileFormat:
    layout: str
    columns: str | None
    sep: str | None
    encoding: str
    quoted: bool | None

    def read(self, *paths: Path) -> KnowledgeGraph:
        from refactor_kg.data import read_facts

        return read_facts(*paths, layout=self.layout, **self._options())

    def read_pairs(self, path: Path) -> Interactions:
        from refactor_kg.data.interactions import read_interactions

        return read_interactions(path, **self._options())

    @property
    def separator(self) -> str | None:
        """A tab is hard to type, so `\\t` stands for it."""
        return "\t" if self.sep == "\\t" else self.sep

    def _options(self) -> dict[str, Any]:
        columns: Any = self.columns and [name.strip() for name in self.columns.split(",")]
        if columns and all(name.isdecimal() for name in columns):
            columns = [int(name) for name in columns]
        return {
            "columns": columns,
            "sep": self.separator,
            "encoding": self.encoding,
            "quoted": self.quoted,
        }


def load_predictor(path: Path, device: str = "cpu") -> LinkPredictor:
    """Unlike `rk.load`, it refuses a recommender's file."""
    from refactor_kg.tasks.link_predictor import load

    return load(path, device)


def configured_method(
    name: str, settings: list[str], among: Mapping[str, Any] | None = None
) -> Any:
    """The method with hyper-parameters given as NAME=VALUE."""
    from refactor_kg.models import METHODS, method_named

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
        return json.loads({"none": "null"}.get(text.lower(), text.lower()))
    except ValueError:
        return text
