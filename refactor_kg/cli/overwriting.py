"""Refusing, before any work, an output that can't be written or would replace the user's data."""

import json
from collections.abc import Iterable
from pathlib import Path

from refactor_kg.errors import InputError

_RESULT_HEADERS = (
    "fact query entity score probability",
    "fact probability",
    "fact probability method converged",
    "fact is_true method converged",
    "fact suspicion reason",
    "entity score witness",
    "rule weight support confidence",
    "user item score path",
    "user item score",
    "item score path",
    "item score",
)


def check_file(path: Path, inputs: Iterable[Path | None]) -> None:
    """For a model, a page or a network."""
    from refactor_kg.data.saving import check_is_no_data

    _check_path(path, inputs)
    check_is_no_data(path)


def check_table(path: Path, inputs: Iterable[Path | None], or_rdf: bool, overwrite: bool) -> None:
    """An earlier result may go, so that a command can be repeated."""
    from refactor_kg.data.writing import GRAPH_FORMATS, TABLE_FORMATS, check_format

    check_format(path, GRAPH_FORMATS if or_rdf else TABLE_FORMATS)
    _check_path(path, inputs)
    if overwrite or not path.exists() or not path.stat().st_size:
        return
    if " ".join(_header(path)) not in _RESULT_HEADERS:
        raise InputError(
            f"{path} may hold your own data, which would be lost. Choose another name, or pass "
            "--overwrite."
        )


def _check_path(path: Path, inputs: Iterable[Path | None]) -> None:
    from refactor_kg.data.saving import check_writable

    check_writable(path)
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input too, and would be lost. Choose another output.")


def _header(path: Path) -> list[str]:
    """The file's columns, if it is written as results are."""
    from refactor_kg.data.files import JSON_LINES, PARQUET
    from refactor_kg.data.input_file import InputFile

    file = InputFile(path)
    try:
        if file.suffix in PARQUET:
            return list(map(str, file.parquet_frame()))
        first = next(file.lines(), "").strip()
        if file.suffix in JSON_LINES:
            return list(json.loads(first).keys())
        return first.split("," if file.suffix == ".csv" else "\t")
    except (ValueError, AttributeError):
        return []
