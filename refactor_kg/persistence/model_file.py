"""The model file: safetensors with JSON metadata, so that loading runs no code from it."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from refactor_kg.errors import ModelFileError, RefactorKGError
from refactor_kg.io.outputs import OutputKind
from refactor_kg.persistence import format_1
from refactor_kg.persistence.contents import (
    CHECKPOINT,
    LINK_PREDICTOR,
    RECOMMENDER,
    Contents,
    NeedsOtherCode,
    Tensors,
)

FORMAT_VERSION = 2
_CONVERTERS = {1: format_1.converted}  # From each format to the next.
_KEY = "refactor_kg"
_USES = {
    LINK_PREDICTOR: ("a link predictor", "commands such as predict"),
    RECOMMENDER: ("a recommender", "the command recommend"),
    CHECKPOINT: ("unfinished training", "resuming the run that wrote it"),
}


def output_kind(kind: str) -> OutputKind:
    return OutputKind(_USES[kind][0], lambda path: kind_of(path) == kind)


def write_model_file(path: Path, contents: Contents, overwrite: bool) -> None:
    settings, groups = contents
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    header = {"format": FORMAT_VERSION, "settings": settings}
    header["checksum"] = _checksum(settings, tensors, FORMAT_VERSION)
    content = safetensors.torch.save(tensors, {_KEY: json.dumps(header)})
    output_kind(settings["kind"]).write(path, content, overwrite)


@contextmanager
def read_model_file(path: Path, kind: str = LINK_PREDICTOR) -> Iterator[Contents]:
    """In the current format. Whatever doesn't fit while the contents are used counts as damage."""
    with _opened(path) as (file, header):
        # Copies, because the originals map a file that may be overwritten.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    with _as_damage(path):
        settings = header["settings"]
        if header["checksum"] != _checksum(settings, tensors, header["format"]):
            raise ModelFileError(f"{path} is damaged: its checksum doesn't match.")
        if settings["kind"] != kind:
            found, use = _USES[settings["kind"]]
            raise ModelFileError(f"{path} holds {found}, not {_USES[kind][0]}. It is for {use}.")
        groups: dict[str, Tensors] = {}
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        contents = Contents(settings, groups)
        for version in range(header["format"], FORMAT_VERSION):
            contents = _CONVERTERS[version](contents)
        yield contents


def kind_of(path: Path) -> str:
    with _opened(path) as (_, header):
        return header["settings"]["kind"]


def looks_like_one(path: Path) -> bool:
    """For an argument that may be a model or a table. A damaged model still counts."""
    with suppress(OSError):
        # Only a plain file can be read twice.
        if path.is_file() and _has_our_header(path):
            return True
    return path.suffix.lower() == ".rkg"


def _has_our_header(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096)
    return b"\0" in start[:8] and _KEY.encode() in start


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except ModelFileError:
        raise
    except NeedsOtherCode as error:
        raise ModelFileError(f"{path} {error}") from None
    except (RefactorKGError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ModelFileError(f"{path} is damaged, or needs a newer refactor_kg: {error}") from error


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        is_ours = _has_our_header(path)
        with _as_damage(path), safetensors.safe_open(path, "pt") as file:
            yield file, _header(path, file.metadata() or {})
    except OSError as error:
        raise ModelFileError(f"Can't read {path}: {error.strerror or error}.") from None
    except safetensors.SafetensorError:
        if is_ours:
            raise ModelFileError(f"{path} is truncated or damaged.") from None
        raise ModelFileError(f"{path} isn't a refactor_kg model file, or is truncated.") from None


def _header(path: Path, metadata: dict[str, str]) -> dict[str, Any]:
    if _KEY not in metadata:
        raise ModelFileError(f"{path} holds tensors, but isn't a refactor_kg model file.")
    header = json.loads(metadata[_KEY])
    if header["format"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format {header['format']}, from a newer release; this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade refactor_kg."
        )
    return header


def _checksum(settings: dict[str, Any], tensors: Tensors, version: int) -> int:
    checksum = zlib.crc32(json.dumps(settings).encode())
    for name in sorted(tensors):
        if version > 1:  # Since then a tensor may be absent, so a damaged name would go unnoticed.
            checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
