"""Markov logic by name."""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Self

import torch

from refactor_kg.errors import InputError, warn
from refactor_kg.explain import Explanation
from refactor_kg.facts import FactLike
from refactor_kg.facts.names import quote
from refactor_kg.io.files import as_path, read_text
from refactor_kg.io.outputs import NETWORK
from refactor_kg.logic import Formula
from refactor_kg.logic.grounding.atoms import Numbering
from refactor_kg.logic.grounding.building import ground
from refactor_kg.logic.grounding.network import GroundNetwork
from refactor_kg.logic.grounding.world import PartialWorld
from refactor_kg.logic.inference.solver import Inference
from refactor_kg.logic.learning.pseudo_likelihood import DEFAULT_L2, learn
from refactor_kg.logic.syntax.mln_text import parse_program, write_program
from refactor_kg.logic.syntax.program import Program
from refactor_kg.tasks.markov_logic.changed_network import checked_network
from refactor_kg.tasks.markov_logic.explained_fact import as_declared_fact, inferred_fact, set_aside
from refactor_kg.tasks.markov_logic.inputs import (
    Database,
    Query,
    as_databases,
    as_evidence,
    as_open_query,
    as_query,
)
from refactor_kg.tasks.markov_logic.results import as_explanation, as_frame
from refactor_kg.tasks.markov_logic.solving import solve, weighted_network

if TYPE_CHECKING:
    import pandas as pd


class MarkovLogicNetwork:
    r"""Weighted first-order formulas: `p(world) ∝ exp(Σ weight · true groundings)`.

    Make one with `read` or `parse`. Evidence is a `.db` file, a table of triples, a
    `KnowledgeGraph` or a list of facts. `query` names the predicates whose unstated atoms are
    unknown; those of the others are false.

    Args:
        program: The parsed declarations and formulas.
        encoding: The text encoding of the evidence files that it will read.

    Example:
        >>> rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
        MarkovLogicNetwork(predicates=2, formulas=1)
    """

    def __init__(self, program: Program, encoding: str = "utf-8") -> None:
        self.program, self.encoding = program, encoding
        self._as_written = program  # Fitting spells out `+` variables, and starts from here again.

    @classmethod
    def read(cls, path: str | os.PathLike[str], encoding: str = "utf-8") -> Self:
        """Read an Alchemy `.mln` file.

        Args:
            path: The file.
            encoding: The text encoding of the file, and of the evidence files that it will read.

        Returns:
            The network.

        Example:
            >>> mln = rk.MarkovLogicNetwork.read("smoking.mln")  # doctest: +SKIP
        """
        return cls(parse_program(read_text(as_path(path), encoding), str(path)), encoding)

    @classmethod
    def parse(cls, text: str) -> Self:
        r"""Read a network from a string.

        Args:
            text: What an `.mln` file would hold.

        Returns:
            The network.

        Example:
            >>> rk.MarkovLogicNetwork.parse("Wet(day)\n1.5 Wet(d)").weights
            [1.5]
        """
        return cls(parse_program(text, "The network"))

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """As an `.mln` file in UTF-8 that reads back the same, with its weights exact.

        Args:
            path: The file.
            overwrite: Without it, only a network that this wrote and nobody edited is replaced.

        Example:
            >>> mln.write("fitted.mln")  # doctest: +SKIP
        """
        NETWORK.write(as_path(path), write_program(self.program), overwrite)

    @property
    def formulas(self) -> list[Formula]:
        """In the order of the file. After `fit`, a `+` formula has one for each constant."""
        return [weighted.formula for weighted in self.program.formulas]

    @property
    def weights(self) -> list[float]:
        """In the formulas' order: infinite if hard, and NaN if not given or learned yet."""
        return [math.nan if f.weight is None else f.weight for f in self.program.formulas]

    def fit(
        self,
        databases: Database | Iterable[Database],
        query: Query | None = None,
        l2: float | None = None,
    ) -> Self:
        r"""Learn the weights by pseudo-likelihood, from worlds in which unstated atoms are false.

        It changes this network in place: the learned weights replace those that it had, and hard
        formulas stay hard. Each call starts again from the formulas as they were written. To keep
        the old weights, fit a `copy.copy` of the network.

        Args:
            databases: One, or a list of separate worlds.
            query: The predicates whose atoms are to be predicted; by default, all.
            l2: The precision of a Gaussian prior on each weight: `l2 / 2 · w²` joins the loss. The
                default is 1, except that the weights of a `+` formula are drawn toward a common
                value instead of 0.

        Returns:
            This network, and not a copy.

        Example:
            >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\nRain(d) => Wet(d)")
            >>> days = ["Rain(1)", "Wet(1)", "Rain(2)", "Wet(2)", "Rain(3)"]
            >>> round(mln.fit(days, "Wet", l2=0).weights[0], 3)  # Odds of 2 to 1
            0.693
        """
        if l2 is not None and not (isinstance(l2, Real) and 0 <= l2 < math.inf):
            raise InputError(f"l2 must be a number from 0, not {quote(l2)}.")
        program = self._as_written
        names = list(program.predicates) if query is None else as_query(query, program)
        evidence = [as_evidence(d, program, self.encoding) for d in as_databases(databases)]
        # A class competes with the others even in a database that doesn't mention them.
        if kinds := program.class_types():
            for stated in evidence:
                found = Numbering(program, stated).domains
                program = program.with_constants({kind: found[kind] for kind in kinds})
        worlds = [PartialWorld(program, stated, names, training=True) for stated in evidence]
        if not any(world.num_atoms for world in worlds):
            raise InputError("The databases hold no atom of a query predicate to learn from.")
        domains = {
            kind: list(dict.fromkeys(name for world in worlds for name in world.domains[kind]))
            for kind in worlds[0].domains
        }
        program, origin = program.expanded(domains)
        strength, family = (DEFAULT_L2, origin) if l2 is None else (l2, [])
        self.program = replace(program, formulas=learn(worlds, program.formulas, strength, family))
        return self

    def ground(self, evidence: Database, query: Query) -> GroundNetwork:
        r"""The ground network: the PyG `Data` on which inference and explanations run.

        Atom `a` is `data.atoms[a]`, and has the nodes `2a` (false) and `2a + 1` (true). Change its
        `prior`, `hyperedge_weight` or `formula_weight`, and pass it to `infer`, `most_probable`,
        `explain` or `refactor_kg.nn.MeanFieldConv`.

        Args:
            evidence: What is known.
            query: The predicates whose unstated atoms are unknown.

        Returns:
            A graph with a hyperedge for each conjunction of unknown atoms that violates a formula.

        Example:
            >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
            >>> data = mln.ground(["Rain(Monday)"], "Wet")
            >>> data.prior = torch.tensor([-2.0])
            >>> mln.infer(data).probability.tolist()
            [0.5]
        """
        network = ground(self._world(evidence, query), self.program.formulas)
        dtype = torch.get_default_dtype()
        return network.apply(lambda x: x.to(dtype), "prior", "hyperedge_weight", "formula_weight")

    def infer(
        self,
        evidence: Database | GroundNetwork,
        query: Query | None = None,
        method: str = "auto",
        seed: int = 0,
        sweeps: int | None = None,
    ) -> pd.DataFrame:
        r"""The probability of each query atom that isn't evidence.

        Args:
            evidence: What is known, or a graph from `ground`.
            query: The predicates to infer. A graph from `ground` needs none.
            method: `exact`, `gibbs`, `mcsat` or `mean_field`; `auto` chooses for each connected
                component. Gibbs and mean field leave those with hard formulas to MC-SAT.
            seed: For the samplers.
            sweeps: Sample about this long, and not until the chains agree or the budget is spent.

        Returns:
            The columns `fact, probability, method, converged`.

        Example:
            >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
            >>> mln.infer(["Rain(Monday)"], "Wet").round(2)
                      fact  probability method  converged
            0  Wet(Monday)         0.88  exact       True
        """
        network = self._network(evidence, query)
        inference = solve(network, lambda i: i.find_marginals(method), seed, sweeps)
        if late := int((~inference.converged).sum()):
            warn(
                f"Inference didn't converge for {late:,} of {network.num_atoms:,} atoms, as the "
                "column 'converged' shows. More sweeps or smaller weights (fit with a larger l2) "
                "can help."
            )
        return as_frame(network.atoms.world, inference, "probability", float)

    def most_probable(
        self,
        evidence: Database | GroundNetwork,
        query: Query | None = None,
        seed: int = 0,
        sweeps: int | None = None,
    ) -> pd.DataFrame:
        r"""The most probable world.

        Args:
            evidence: What is known, or a graph from `ground`.
            query: The predicates to infer. A graph from `ground` needs none.
            seed: For annealing.
            sweeps: How long to anneal components that are too large to enumerate.

        Returns:
            The columns `fact, is_true, method, converged`.

        Example:
            >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
            >>> mln.most_probable(["Rain(Monday)"], "Wet").is_true.tolist()
            [True]
        """
        network = self._network(evidence, query)
        inference = solve(network, Inference.find_most_probable, seed, sweeps)
        return as_frame(network.atoms.world, inference, "is_true", bool)

    def explain(
        self,
        fact: FactLike,
        evidence: Database | GroundNetwork,
        query: Query | None = None,
        method: str = "auto",
        seed: int = 0,
        sweeps: int | None = None,
    ) -> Explanation:
        r"""Why a fact has its probability.

        Args:
            fact: If the evidence settles it, that is set aside, to show what everything else says.
                In a graph from `ground`, it must be one of the atoms.
            evidence: What is known, or a graph from `ground`.
            query: The predicates to infer; by default, the fact's own.
            method: As in `infer`.
            seed: As in `infer`.
            sweeps: As in `infer`.

        Returns:
            The ground formulas around the fact, whose contributions sum to its blanket's logit.

        Example:
            >>> mln = rk.MarkovLogicNetwork.parse("Rain(day)\nWet(day)\n2 Rain(d) => Wet(d)")
            >>> why = mln.explain("Wet(Monday)", ["Rain(Monday)"])
            >>> print(why.score, *why.facts)
            2.0 Rain(Monday)
        """
        if isinstance(evidence, GroundNetwork):
            network, notes = self._network(evidence, query), list[str]()
            fact = inferred_fact(fact, network)
        else:
            stated = as_evidence(evidence, self.program, self.encoding)
            fact = as_declared_fact(fact, self.program, stated.graph)
            names = as_open_query([fact.relation] if query is None else query, self.program)
            notes = set_aside(fact, stated, self.program, names)
            network = weighted_network(PartialWorld(self.program, stated, names))
        inference = solve(network, lambda i: i.find_marginals(method), seed, sweeps)
        return as_explanation(fact, network, inference, notes)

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

    def _world(self, evidence: Database, query: Query | None) -> PartialWorld:
        names = as_open_query([] if query is None else query, self.program)
        return PartialWorld(self.program, as_evidence(evidence, self.program, self.encoding), names)

    def _network(self, evidence: Database | GroundNetwork, query: Query | None) -> GroundNetwork:
        if isinstance(evidence, GroundNetwork):
            return checked_network(evidence, self.program, query)
        return weighted_network(self._world(evidence, query))
