"""The checkpoint file: a model file of its own kind, which names the run that it belongs to."""

import json
import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import safetensors.torch
from torch import Tensor

from refactor_kg.errors import InputError, ModelFileError
from refactor_kg.facts.names import quote
from refactor_kg.io.files import as_path
from refactor_kg.ops.distributed import Shard
from refactor_kg.persistence import model_file
from refactor_kg.persistence.contents import CHECKPOINT, Contents, Tensors
from refactor_kg.persistence.job import Job, differences
from refactor_kg.terminal import printable
from refactor_kg.training.journal import Journal, State
from refactor_kg.training.progress import logger

_OUTPUT = replace(model_file.output_kind(CHECKPOINT), option="Checkpoint(path, overwrite=True)")


class Checkpoint:
    """Where training keeps its state. A plain path does as well, unless you need these options.

    The file is removed when training ends well or, as a context, only when the block does. Save the
    model within it, and a failure to save costs no training.

    Args:
        path: The file. If an interrupted run left it, the same call resumes from there.
        every_seconds: The time between two writes. By default at least 5 seconds, and long enough
            that writing takes 2% of the time.
        overwrite: Whether it may replace a file that is no checkpoint.

    Example:
        >>> facts = ["knows(ada, bob)", "knows(bob, cy)", "knows(cy, ada)"]
        >>> model = rk.LinkPredictor(rk.models.TransE(channels=4, epochs=1))
        >>> with rk.Checkpoint("run.checkpoint", every_seconds=60) as checkpoint:
        ...     model.fit(facts, checkpoint=checkpoint).save("model.rkg")
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        every_seconds: float | None = None,
        overwrite: bool = False,
    ) -> None:
        is_number = isinstance(every_seconds, int | float) and 0 <= every_seconds < math.inf
        if not (every_seconds is None or is_number):
            raise InputError(f"every_seconds must be 0 or more, not {quote(every_seconds)}.")
        self.path, self.every_seconds, self.overwrite = as_path(path), every_seconds, overwrite
        self._depth, self._is_spent, self._has_warned = 0, False, False
        self._stamp: tuple[int, ...] | None = None  # Of the file as this run last saw it.

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._depth -= 1
        if self._is_spent and not (error or self._depth) and _stamp(self.path) == self._stamp:
            with suppress(OSError):
                self.path.resolve().unlink()

    def open(self, job: Job, shard: Shard) -> Journal:
        """Only the first process touches the file. It sends the others what it reads."""
        self._is_spent = False
        if not shard.is_first:
            return Journal(_from_first([], shard))
        _OUTPUT.check(self.path, self.overwrite)
        self._stamp = _stamp(self.path)
        entries = self._read(job) if _OUTPUT.is_at(self.path) else []
        return Journal(
            _from_first(entries, shard), lambda new: self._write(job, new), self.every_seconds
        )

    def close(self, interrupted: bool, shard: Shard) -> None:
        self._is_spent = not interrupted and shard.is_first
        if interrupted and self.path.exists():
            logger.warning("Run the same job again to resume from %s.", printable(str(self.path)))

    def _read(self, job: Job) -> list[State]:
        try:
            with model_file.read_model_file(self.path, CHECKPOINT) as (settings, groups):
                changed = differences(settings["job"], job)
                entries = _unpacked(settings["entries"], groups.get("state", {}))
        except ModelFileError as error:
            raise ModelFileError(
                f"Can't resume from the checkpoint: {error} It is left as it is: choose another "
                "path, or delete it."
            ) from error
        if changed:
            raise InputError(
                f"The checkpoint {self.path} belongs to a run with another {changed}. Repeat that "
                "run to resume it, or choose another path, or delete it to start afresh."
            )
        logger.info("Resuming from %s.", printable(str(self.path)))
        return entries

    def _write(self, job: Job, entries: list[State]) -> None:
        """A checkpoint that can't be written is no reason to lose the run."""
        tensors: Tensors = {}
        settings = {"kind": CHECKPOINT, "job": job, "entries": _packed(entries, tensors)}
        try:
            if _stamp(self.path) not in (None, self._stamp):
                raise InputError(f"Something else has written {self.path}.")
            model_file.write_model_file(
                self.path, Contents(settings, {"state": tensors}), overwrite=True
            )
            self._stamp = _stamp(self.path)
        except InputError as error:
            if not self._has_warned:
                logger.warning("%s Training goes on, but without new checkpoints.", error)
            self._has_warned = True


CheckpointLike = Checkpoint | str | os.PathLike[str] | None


def as_checkpoint(value: CheckpointLike) -> Checkpoint | None:
    return value if value is None or isinstance(value, Checkpoint) else Checkpoint(value)


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _from_first(entries: list[State], shard: Shard) -> list[State]:
    if shard.count == 1:
        return entries
    tensors: Tensors = {}
    tree = json.loads(shard.bytes_of_first(json.dumps(_packed(entries, tensors)).encode()))
    content = shard.bytes_of_first(safetensors.torch.save(tensors))
    return _unpacked(tree, safetensors.torch.load(content))


def _packed(value: Any, tensors: Tensors) -> Any:
    """As JSON, with each tensor moved to `tensors`. A dict's keys keep their types."""
    if isinstance(value, Tensor):
        tensors[name := str(len(tensors))] = value
        return {"tensor": name}
    if isinstance(value, dict):
        return {"items": _packed(list(value.items()), tensors)}
    return [_packed(item, tensors) for item in value] if isinstance(value, list | tuple) else value


def _unpacked(value: Any, tensors: Tensors) -> Any:
    if isinstance(value, dict) and "tensor" in value:
        return tensors[value["tensor"]].clone()
    if isinstance(value, dict):
        return dict(_unpacked(value["items"], tensors))
    return [_unpacked(item, tensors) for item in value] if isinstance(value, list) else value
