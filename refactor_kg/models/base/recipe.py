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
        seed: The seed of the first weights, and of training.
        target: The names of the relations that the model is for. Empty if it is for all.

    Example:
        >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
        >>> recipe = rk.models.Recipe.resolve(rk.models.Hybrid(), graph, seed=0)
        >>> list(recipe.parts), list(recipe.for_graph(graph).only(["network"]).parts)
        (['network', 'embeddings'], ['network'])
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
        """Choose a method's parts and open options for a graph.

        Args:
            method: The method, as the user gave it.
            graph: The graph that it will be fitted to.
            seed: The seed of the first weights, and of training.
            adapt: Whether it will train. Otherwise it gets only its pretrained parts.
            target: The names of the relations that it is for. Empty if it is for all.

        Returns:
            The recipe.
        """
        return cls(method, {}, seed, target).for_graph(graph, adapt)

    def for_graph(self, graph: KnowledgeGraph, adapt: bool = True) -> Recipe:
        """Choose again for a transfer, keeping the options that the trained weights depend on.

        Args:
            graph: The new graph.
            adapt: Whether it will train there. Otherwise it has only the parts that are pretrained
                or have been trained.

        Returns:
            A new recipe.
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
        """Leave out some parts.

        Args:
            parts: The names of those to keep.

        Returns:
            A new recipe.
        """
        return replace(self, parts={name: self.parts[name] for name in parts})

    def with_rules(self, part: str, rules: Callable[[Any], Method]) -> Recipe:
        """Change the options of one part's rules, for later transfers too.

        Args:
            part: The part's name.
            rules: A function from the old `Rules` to the new.

        Returns:
            A new recipe.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> recipe = rk.models.Recipe.resolve(rk.models.Rules(), graph, seed=0)
            >>> recipe.with_rules("rules", lambda old: old.changed(max_length=1)).method.max_length
            1
        """

        def changed(method: Any) -> Method:
            return (
                method.changed(rules=rules(method.rules))
                if hasattr(method, "rules")
                else rules(method)
            )

        parts = self.parts | {part: changed(self.parts[part])}
        return replace(self, method=changed(self.method), parts=parts)

    def build(self, graph: KnowledgeGraph, device: torch.device | str = "cpu") -> Scorer:
        """Make the torch module. It consults no default, and leaves torch's random state as it is.

        Args:
            graph: The graph that the recipe was resolved for.
            device: Where to put the weights.

        Returns:
            A scorer that hasn't trained on the graph.

        Example:
            >>> graph = rk.KnowledgeGraph.from_facts(["born_in(ada, london)"])
            >>> recipe = rk.models.Recipe.resolve(rk.models.TransE(channels=4), graph, seed=0)
            >>> recipe.build(graph).num_entities
            2
        """
        scorers = {}
        for number, (name, part) in enumerate(self.parts.items()):
            with seeded(self.seed + number):
                scorers[name] = scorer_class(part)(part, graph)
        if isinstance(self.method, Composite):
            return self.method.assemble(graph, scorers).to(device)
        return scorers[self.method.name].to(device)

    def __str__(self) -> str:
        return "\n".join(f"{name}: {part!r}" for name, part in self.parts.items())
