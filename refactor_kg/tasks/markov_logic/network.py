"""Markov logic by name."""

import math
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Self

import torch
from torch_geometric.data import Data

from refactor_kg.errors import InputError, NotFittedError
from refactor_kg.explain import Explanation
from refactor_kg.facts import FactLike, Vocabulary, as_fact
from refactor_kg.facts.fact import fact_names
from refactor_kg.facts.names import quote
from refactor_kg.io.files import as_path
from refactor_kg.io.outputs import NETWORK
from refactor_kg.logic import Formula
from refactor_kg.logic.grounding.atoms import Numbering
from refactor_kg.logic.grounding.building import conflict, ground
from refactor_kg.logic.grounding.network import Network, UnsatisfiableError
from refactor_kg.logic.grounding.world import PartialWorld
from refactor_kg.logic.inference.components import Inference
from refactor_kg.logic.inference.satisfiability import conflicting_edges
from refactor_kg.logic.learning.pseudo_likelihood import learn
from refactor_kg.logic.syntax.mln_text import parse_program, write_program
from refactor_kg.logic.syntax.program import Program, misfit
from refactor_kg.tasks.markov_logic.inputs import (
    Database,
    Query,
    as_databases,
    as_evidence,
    as_open_query,
    as_query,
    check_sampling,
    read_text,
)
from refactor_kg.tasks.markov_logic.results import as_data, as_explanation, as_frame
from refactor_kg.training.slow_work import reporting_if_slow

if TYPE_CHECKING:
    import pandas as pd


class MarkovLogicNetwork:
    """Weighted first-order formulas: `p(world) ∝ exp(Σ weight · true groundings)`.

    Evidence is a `.db` file, a `KnowledgeGraph` or a list of facts. `query` names the predicates
    whose unstated atoms are unknown; those of the others are false.
    """

    def __init__(self, program: Program, encoding: str = "utf-8") -> None:
        self.program, self.encoding = program, encoding
        self._as_written = program  # Fitting spells out `+` variables, and starts from here again.

    @classmethod
    def read(cls, path: str | os.PathLike[str], encoding: str = "utf-8") -> Self:
        """From an Alchemy `.mln` file. `encoding` goes for its `.db` files too."""
        return cls(parse_program(read_text(as_path(path), encoding), str(path)), encoding)

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(parse_program(text, "The network"))

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """As an `.mln` file in UTF-8 that reads back the same, with its weights exact.

        Without `overwrite`, it replaces only a network that it wrote and nobody has edited.
        """
        NETWORK.write(as_path(path), write_program(self.program), overwrite)

    @property
    def formulas(self) -> list[Formula]:
        return [weighted.formula for weighted in self.program.formulas]

    @property
    def weights(self) -> list[float]:
        """In the formulas' order: infinite if hard, and NaN if not given or learned yet."""
        return [math.nan if f.weight is None else f.weight for f in self.program.formulas]

    def fit(
        self, databases: Database | Iterable[Database], query: Query | None = None, l2: float = 0.0
    ) -> Self:
        """Learn the weights by pseudo-likelihood, from worlds in which unstated atoms are false.

        Args:
            databases: One, or a list of separate worlds.
            query: The predicates whose atoms are to be predicted; by default, all.
            l2: The precision of a Gaussian prior on each weight: `l2 / 2 · w²` joins the loss.
        """
        if not (isinstance(l2, Real) and 0 <= l2 < math.inf):
            raise InputError(f"l2 must be a number from 0, not {quote(l2)}.")
        program = self._as_written
        names = list(program.predicates) if query is None else as_query(query, program)
        evidence = [as_evidence(d, program, self.encoding) for d in as_databases(databases)]
        # A label competes with the others even in a database that doesn't mention them.
        if labels := program.label_types():
            for stated in evidence:
                found = Numbering(program, stated).domains
                program = program.with_constants({kind: found[kind] for kind in labels})
        worlds = [PartialWorld(program, stated, names, training=True) for stated in evidence]
        if not any(world.num_atoms for world in worlds):
            raise InputError("The databases hold no atom of a query predicate to learn from.")
        domains = {
            kind: list(dict.fromkeys(name for world in worlds for name in world.domains[kind]))
            for kind in worlds[0].domains
        }
        self.program = replace(
            program, formulas=learn(worlds, program.expanded(domains).formulas, l2)
        )
        return self

    def ground(self, evidence: Database, query: Query) -> Data:
        """The ground network, as `refactor_kg.nn.MeanFieldConv` takes it.

        Atom `a` is `data.atoms[a]`, and has the nodes `2a` (false) and `2a + 1` (true).
        """
        world = self._world(evidence, query)
        return as_data(world, ground(world, self.program.formulas))

    def infer(
        self,
        evidence: Database,
        query: Query,
        method: str = "auto",
        seed: int = 0,
        sweeps: int | None = None,
    ) -> pd.DataFrame:
        """Columns `fact, probability, method, converged`, for each query atom that isn't evidence.

        Args:
            method: `exact`, `gibbs`, `mcsat` or `mean_field`; `auto` chooses for each connected
                component. Gibbs and mean field leave those with hard formulas to MC-SAT.
            sweeps: Sample about this long, and not until the chains agree or the budget is spent.
        """
        world = self._world(evidence, query)
        _, inference = self._solve(world, lambda i: i.find_marginals(method), seed, sweeps)
        if late := int((~inference.converged).sum()):
            warnings.warn(
                f"Inference didn't converge for {late:,} of {world.num_atoms:,} atoms, as the "
                "column 'converged' shows. More sweeps or smaller weights (fit with l2) can help.",
                stacklevel=2,
            )
        return as_frame(world, inference, "probability", float)

    def most_probable(
        self, evidence: Database, query: Query, seed: int = 0, sweeps: int | None = None
    ) -> pd.DataFrame:
        """The most probable world: columns `fact, is_true, method, converged`."""
        world = self._world(evidence, query)
        _, inference = self._solve(world, Inference.find_most_probable, seed, sweeps)
        return as_frame(world, inference, "is_true", bool)

    def explain(
        self,
        fact: FactLike,
        evidence: Database,
        query: Query | None = None,
        method: str = "auto",
        seed: int = 0,
        sweeps: int | None = None,
    ) -> Explanation:
        """The ground formulas around the fact, whose contributions sum to its blanket's logit.

        `query` is the fact's predicate by default. If the evidence settles the fact, that is set
        aside, to show what everything else says about it.
        """
        fact, (name, *entities) = as_fact(fact), fact_names(fact)
        predicate = self.program.predicate(name)
        if problem := misfit(name, len(entities), self.program.predicates):
            raise InputError(f"In {fact}, {problem}.")
        names = as_open_query([name] if query is None else query, self.program)
        stated = as_evidence(evidence, self.program, self.encoding)
        domains = Numbering(self.program, stated).domains
        for kind, entity in zip(predicate.types, entities, strict=True):
            Vocabulary(domains[kind], "entity").index(entity)
        notes = []
        value = stated.value_of(fact, predicate, closed=name not in names)
        if value in (0, 1):
            stated.withdraw(fact, predicate, domains)
            notes.append(
                f"The evidence makes it {str(bool(value)).lower()}; that is set aside here."
            )
        world = PartialWorld(self.program, stated, names)
        network, inference = self._solve(world, lambda i: i.find_marginals(method), seed, sweeps)
        return as_explanation(fact, world, network, inference, notes)

    def __str__(self) -> str:
        """The text that `write` saves, but with weights rounded to six significant digits."""
        formulas = tuple(
            f if f.weight is None else replace(f, weight=float(f"{f.weight:.6g}"))
            for f in self.program.formulas
        )
        return write_program(replace(self.program, formulas=formulas))

    def __repr__(self) -> str:
        sizes = len(self.program.predicates), len(self.program.formulas)
        return "MarkovLogicNetwork(predicates={}, formulas={})".format(*sizes)

    def _world(self, evidence: Database, query: Query) -> PartialWorld:
        names = as_open_query(query, self.program)
        return PartialWorld(self.program, as_evidence(evidence, self.program, self.encoding), names)

    def _solve(
        self, world: PartialWorld, solve: Callable[[Inference], None], seed: int, sweeps: int | None
    ) -> tuple[Network, Inference]:
        check_sampling(seed, sweeps)
        formulas = self.program.formulas
        for weighted in formulas:
            if weighted.weight is None:
                raise NotFittedError(
                    f"The formula {quote(str(weighted))} has no weight. Write one before it, end "
                    "it with a period to make it hard, or learn the weights with fit."
                )
        network = ground(world, formulas)
        try:
            with reporting_if_slow("Sampling") as advance_to:
                inference = Inference(network.with_prior(world.prior), seed, sweeps, advance_to)
                solve(inference)
        except UnsatisfiableError as error:
            edges = torch.from_numpy(conflicting_edges(network, error.atom))
            raise conflict(world, formulas, network.edges[edges]) from None
        return network, inference
