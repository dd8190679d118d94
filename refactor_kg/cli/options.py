"""Options that several commands share."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from refactor_kg.errors import InputError

if TYPE_CHECKING:
    from refactor_kg.graph import KnowledgeGraph
    from refactor_kg.io.interactions.reading import Interactions
    from refactor_kg.tables.schema import Options
    from refactor_kg.tasks import LinkPredictor

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file from fit or transfer.")]
ModelOrFacts = Annotated[
    Path,
    Argument(
        metavar="SOURCE", help="A model file; or a file of facts, to answer without training."
    ),
]
FactPaths = Annotated[
    list[Path],
    Argument(metavar="FACTS...", help="TSV, CSV, spreadsheets, JSON, Parquet or RDF."),
]
ModelOutput = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Details = Annotated[bool, Option("--details", help="List every term of the score.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Let an output replace any file but the data that is read.")
]
MaxMinutes = Annotated[float | None, Option(help="Stop training by then.")]
Device = Annotated[str, Option(help="Where to compute.")]
Settings = Annotated[
    list[str] | None, Option("--set", help="A hyper-parameter, as NAME=VALUE; repeatable.")
]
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
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row is a header.")
]
SkipBadRows = Annotated[
    bool, Option("--skip-bad-rows", help="Leave out rows with a missing cell, and say which.")
]
NaValues = Annotated[
    str | None, Option(help='The cells that mark a missing value, such as NA,NULL; "" for none.')
]
Entities = Annotated[Path | None, Option(help="A table of the entities' ids, labels and types.")]
Relations = Annotated[Path | None, Option(help="A table of the relations' ids and labels.")]
Literals = Annotated[bool, Option(help="Whether RDF's literals become entities.")]


@dataclass(frozen=True)
class FileFormat:
    """The options of every command that reads facts."""

    layout: Layout = "triples"
    columns: Columns = None
    sep: Separator = None
    encoding: Encoding = "utf-8"
    quoted: Quoted = None
    header: Header = None
    skip_bad_rows: SkipBadRows = False
    na_values: NaValues = None
    entities: Entities = None
    relations: Relations = None
    literals: Literals = True

    @property
    def tables(self) -> list[Path | None]:
        """The further inputs, which no output may replace."""
        return [self.entities, self.relations]

    def read(
        self,
        *paths: Path,
        known: KnowledgeGraph | None = None,
        truth: bool | None = True,
        describe: bool = False,
    ) -> KnowledgeGraph:
        """`known` is the graph that the facts belong to, which has the labels already.

        With `describe`, they may bring new names, which the tables label.
        """
        from refactor_kg.io.reading import read_facts

        entities, relations = self.tables if known is None or describe else (None, None)
        return read_facts(
            *paths,
            layout=self.layout,
            entities=entities,
            relations=relations,
            literals=self.literals,
            known=known,
            truth=truth,
            **self._options(),
        )

    def read_predictor(self, source: Path, device: str) -> LinkPredictor:
        """From a model file, or from a file of facts as with `adapt=False`."""
        from refactor_kg.persistence.model_file import looks_like_one
        from refactor_kg.tasks import LinkPredictor

        if looks_like_one(source):
            self.refuse_tables(source)
            return load_predictor(source, device)
        return LinkPredictor(device=device).fit(self.read(source), adapt=False)

    def refuse_tables(self, model: Path) -> None:
        if any(self.tables):
            raise InputError(
                f"{model} keeps the labels and types that it was made with. Give --entities and "
                "--relations to the command that makes it."
            )

    def read_pairs(self, path: Path, keep: str | None, lists: bool) -> Interactions:
        from refactor_kg.io.interactions.reading import read_interactions

        return read_interactions(path, keep=keep, lists=lists, **self._options())

    @property
    def table_options(self) -> Options:
        from refactor_kg.tables.schema import Options

        return Options(**self._cell_options())

    def _options(self) -> dict[str, Any]:
        columns: Any = _listed(self.columns)
        if columns and all(name.isdecimal() for name in columns):
            columns = [int(name) for name in columns]
        return {"columns": columns, **self._cell_options()}

    def _cell_options(self) -> dict[str, Any]:
        return {
            "sep": "\t" if self.sep == "\\t" else self.sep,  # A tab is hard to type.
            "encoding": self.encoding,
            "quoted": self.quoted,
            "header": self.header,
            "skip_bad_rows": self.skip_bad_rows,
            "na_values": _listed(self.na_values),
        }


def _listed(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",") if text]


def load_predictor(path: Path, device: str = "cpu") -> LinkPredictor:
    """Unlike `rk.load`, it refuses a recommender's file."""
    from refactor_kg.tasks.link_prediction.predictor import load

    return load(path, device)


def own_device(device: str) -> str:
    """Under torchrun, each of a machine's processes takes its own GPU."""
    rank = os.environ.get("LOCAL_RANK")
    return f"cuda:{rank}" if device == "cuda" and rank else device
