"""What a method's hyper-parameters have in common."""

import dataclasses
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar, Self

from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.training import Scorer

Options = dict[str, Any]
Tensors = dict[str, Tensor]


class Method:
    """A method's hyper-parameters. Subclasses are frozen dataclasses of JSON values.

    Example:
        >>> method = rk.models.ComplEx().changed(channels=64)
        >>> method.name, method.options()["channels"]
        ('complex', 64)
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # Raise it when the options or the tensors change; see `upgraded`.
    task: ClassVar[str | None] = "link prediction"  # None: it is only a part of another method.
    transfers: ClassVar[bool] = False  # Whether it runs on entities that training never saw.
    only_triples: ClassVar[bool] = False
    kept_by_transfer: ClassVar[tuple[str, ...]] = ()  # The resolved options that weights rely on.

    @property
    def is_pretrained(self) -> bool:
        """Whether it answers without training, also for relations that it never saw."""
        return False

    def check(self, graph: KnowledgeGraph) -> None:
        """Raise an error if the method can't take a graph.

        Args:
            graph: The graph that it is about to be fitted or transferred to.

        Example:
            >>> rk.models.TransE().check(rk.KnowledgeGraph.from_facts(["sold(ada, bob, car)"]))
            Traceback (most recent call last):
            refactor_kg.errors.InputError: The method 'transe' takes only triples, but 'sold' ...
        """
        if self.only_triples and (wide := (graph.arity != 2).nonzero()).numel():
            relation = int(wide[0])
            raise InputError(
                f"The method {self.name!r} takes only triples, but {graph.relations[relation]!r} "
                f"has {int(graph.arity[relation])} entities per fact. Use one that takes any "
                "number, such as hybrid or ram."
            )

    def resolved(self, defaults: Defaults) -> Self:
        """Fill in the options that were left open. The method's scorer is given the result.

        Args:
            defaults: The choices that follow from the graph.

        Returns:
            The method with those options set.

        Example:
            >>> from refactor_kg.models.base.defaults import Defaults
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> rk.models.RAM().resolved(Defaults(graph, seed=0)).sparse
            False
        """
        return self

    @classmethod
    def upgraded(cls, version: int, options: Options, tensors: Tensors) -> tuple[Options, Tensors]:
        """Convert what an earlier version wrote to a model file. Override it with a new `version`.

        Args:
            version: The version that `options` and `tensors` belong to.
            options: The method's options in the file.
            tensors: Its weights. Empty if it is an option of another method, which made no part of
                it.

        Returns:
            The options and the tensors, as the next version has them.

        Example:
            >>> class Renamed(rk.models.Method):
            ...     version = 2
            ...     @classmethod
            ...     def upgraded(cls, version, options, tensors):
            ...         return {"channels": options["width"]}, tensors
            >>> Renamed.upgraded(1, {"width": 8}, {})
            ({'channels': 8}, {})
        """
        raise InputError(f"{cls.__name__} has no `upgraded` for the files of version {version}.")

    def options(self) -> Options:
        """List the method's options.

        Returns:
            The arguments that make this method again, as JSON values.
        """
        return dataclasses.asdict(self)  # type: ignore[call-overload]

    def changed(self, **options: Any) -> Self:
        """Copy the method with other options.

        Args:
            **options: The new values, by the names of the constructor's arguments.

        Returns:
            The copy.
        """
        return dataclasses.replace(self, **options)  # type: ignore[type-var]

    def _filled(self, **defaults: Any) -> Self:
        """With these values for the options that are None."""
        return self.changed(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def _require_count(self, *fields: str, at_least: int = 1, at_most: float = math.inf) -> None:
        """None passes where the field's annotation names it."""
        for field in fields:
            if (value := getattr(self, field)) is None and self._may_be_none(field):
                continue
            if not (_is_number(value) and isinstance(value, int) and at_least <= value <= at_most):
                span = f"{at_least} to {at_most}" if at_most < math.inf else f"{at_least} or more"
                raise InputError(f"{field} must be an integer, {span}, not {value!r}.")

    def _require_number(
        self, *fields: str, zero_allowed: bool = False, below: float = math.inf
    ) -> None:
        for field in fields:
            value = getattr(self, field)
            usable = _is_number(value) and 0 <= value < below
            if not usable or (value == 0 and not zero_allowed):
                kind = "a number, 0 or more" if zero_allowed else "a positive number"
                bound = f", below {below}" if below < math.inf else ""
                raise InputError(f"{field} must be {kind}{bound}, not {value!r}.")

    def _require_choice(self, field: str, choices: Collection[str]) -> None:
        if not (isinstance(value := getattr(self, field), str) and value in choices):
            raise InputError(f"{field} must be one of {', '.join(choices)}, not {value!r}.")

    def _require_flag(self, *fields: str) -> None:
        for field in fields:
            if (value := getattr(self, field)) is None and self._may_be_none(field):
                continue
            if not (isinstance(value, int) and value in (True, False)):
                raise InputError(f"{field} must be True or False, not {value!r}.")

    def _require_part(self, field: str, kind: type[Method]) -> None:
        """A part is a method, or its options as `options` gives them."""
        value, known = getattr(self, field), inspect.signature(kind).parameters
        if isinstance(value, dict) and value.keys() <= known.keys():
            object.__setattr__(self, field, kind(**value))
        elif not isinstance(value, kind):
            raise InputError(f"{field} must be a {kind.__name__}(...), not {value!r}.")

    def _may_be_none(self, name: str) -> bool:
        declared = dataclasses.fields(self)  # type: ignore[arg-type]
        return any(field.name == name and "None" in str(field.type) for field in declared)


class Composite(Method, ABC):
    """A method whose parts are other methods."""

    @abstractmethod
    def parts(self, defaults: Defaults) -> dict[str, Method]:
        """Those that suit the graph, by name."""

    @abstractmethod
    def assemble(self, graph: KnowledgeGraph, parts: dict[str, Scorer]) -> Scorer:
        """From the parts' scorers."""


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
