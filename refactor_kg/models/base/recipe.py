"""The recipe: which parts a model has, and every option of each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Composite, Method
from refactor_kg.models.base.registry import scorer_class
from refactor_kg.training import Scorer
from refactor_kg.training.seeding import seeded


@dataclass(frozen=True)
class Recipe:
    """What `fit` made of a method, given the graph.

    To override a choice, give that option to the method. A part is a method itself, so
    `LinkPredictor(model.recipe.parts["network"])` repeats that part's choices on any graph.

    Attributes:
        method: As the user gave it.
        parts: By name, each with the options that were left open filled in.
        seed: Of the first weights, and of training.
        target: The names of the relations that the model is for. Empty if it is for all.
    """

    method: Method
    parts: dict[str, Method]
    seed: int
    target: tuple[str, ...] = ()

    @classmethod
    def resolve(
        cls,
        method: Method,
        graph: KnowledgeGraph,
        seed: int,
        adapt: bool = True,
        target: tuple[str, ...] = (),
    ) -> Recipe:
        """The recipe for fitting this method to this graph, with or without training."""
        return cls(method, {}, seed, target).for_graph(graph, adapt)

    def for_graph(self, graph: KnowledgeGraph, adapt: bool = True) -> Recipe:
        """The recipe for a transfer. It keeps the options that the trained weights depend on.

        Without `adapt`, it has only the parts that are pretrained or have been trained.
        """
        method, defaults, parts = self.method, Defaults(graph, self.seed, adapt, self.target), {}
        asked = method.parts(defaults) if isinstance(method, Composite) else {method.name: method}
        for name, part in asked.items():
            part.check(graph)
            if type(trained := self.parts.get(name)) is type(part):
                part = part.changed(**{key: getattr(trained, key) for key in part.kept_by_transfer})
            elif not (adapt or part.is_pretrained):
                continue
            parts[name] = part.resolved(defaults)
        return replace(self, parts=parts)

    def only(self, parts: Iterable[str]) -> Recipe:
        """Without the other parts."""
        return replace(self, parts={name: self.parts[name] for name in parts})

    def with_rules(self, part: str, rules: Callable[[Any], Method]) -> Recipe:
        """With the options of this part's rules changed by a function, for later transfers too."""

        def changed(method: Any) -> Method:
            return (
                method.changed(rules=rules(method.rules))
                if hasattr(method, "rules")
                else rules(method)
            )

        parts = self.parts | {part: changed(self.parts[part])}
        return replace(self, method=changed(self.method), parts=parts)

    def build(self, graph: KnowledgeGraph, device: torch.device | str = "cpu") -> Scorer:
        """An untrained scorer. It consults no default, and leaves torch's random state as it is."""
        scorers = {}
        for number, (name, part) in enumerate(self.parts.items()):
            with seeded(self.seed + number):
                scorers[name] = scorer_class(part)(part, graph)
        if isinstance(self.method, Composite):
            return self.method.assemble(graph, scorers).to(device)
        return scorers[self.method.name].to(device)

    def __str__(self) -> str:
        return "\n".join(f"{name}: {part!r}" for name, part in self.parts.items())
