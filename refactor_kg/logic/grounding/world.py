"""Evidence in ids: the domains, the unknown atoms, and the tables that grounding joins."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import IntEnum

import numpy as np
import torch

from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.arrays import Ids
from refactor_kg.logic.grounding.atoms import Atoms, Numbering
from refactor_kg.logic.syntax.evidence import Evidence
from refactor_kg.logic.syntax.program import Program
from refactor_kg.ops.matching import BodyMatcher, Pattern, Var

NOT_IN_DOMAIN = -1


class TableKind(IntEnum):
    """The tables that grounding joins: four of each predicate's atoms, and two for each type."""

    UNKNOWN = 0
    TRUE = 1
    POSSIBLE = 2  # True or unknown.
    OBSERVED = 3  # Unknown, and true in a training world.
    DOMAIN = 4  # A type's constants.
    EQUAL = 5  # Their pairs (c, c).


class PartialWorld:
    """Unknown atoms are numbered by predicate, and those of an exactly-one block are adjacent.

    With `training`, all atoms of the query predicates count as unknown, and `observed` holds
    their values: false unless stated.
    """

    def __init__(
        self, program: Program, evidence: Evidence, query: Collection[str], training: bool = False
    ) -> None:
        self.program, self.query, self.training = program, query, training
        self.graph = evidence.graph
        numbering = Numbering(program, evidence)
        self.ids, self.domains = numbering.ids, numbering.domains
        self.atoms: dict[str, Atoms] = {
            name: numbering.atoms(name, name in query, training) for name in program.predicates
        }
        parts = self.atoms.values()
        self.predicate_ptr = np.cumsum([0, *(len(atoms.unknown) for atoms in parts)])
        self.num_atoms = int(self.predicate_ptr[-1])
        self.prior = np.concatenate([atoms.prior for atoms in parts])
        self.observed = np.concatenate([atoms.observed for atoms in parts])
        starts_block = np.concatenate([atoms.starts_block for atoms in parts])
        self.block = np.cumsum(starts_block) - 1
        self.block_ptr = np.append(np.flatnonzero(starts_block), self.num_atoms)
        tables = self._tables()
        self._relations = {key: relation for relation, key in enumerate(tables)}
        self.matcher = BodyMatcher(_as_one_table(list(tables.values())))

    def pattern(self, table: TableKind, name: str, terms: tuple[Var | int, ...]) -> Pattern:
        return Pattern(self._relations[table, name], terms)

    def has_unknown(self, predicate: str) -> bool:
        return len(self.atoms[predicate].unknown) > 0

    def facts(self, predicate: str, rows: Ids) -> list[Fact]:
        domains = [self.domains[kind] for kind in self.program.predicates[predicate].types]
        columns = (
            map(names.__getitem__, ids) for names, ids in zip(domains, rows.T.tolist(), strict=True)
        )
        return [Fact(predicate, *entities) for entities in zip(*columns, strict=True)]

    def fact(self, atom: int) -> Fact:
        place = int(np.searchsorted(self.predicate_ptr, atom, side="right")) - 1
        name = list(self.atoms)[place]
        return self.facts(name, self.atoms[name].unknown[[atom - self.predicate_ptr[place]]])[0]

    def find(self, table: TableKind, facts: Iterable[Fact]) -> dict[Fact, int]:
        """Each fact's place in a table, or -1. In `UNKNOWN`, that is the atom's number."""
        by_predicate, places = defaultdict(list), dict[Fact, int]()
        for fact in facts:
            by_predicate[fact.relation].append(fact)
        for name, own in by_predicate.items():
            columns = {
                Var(i): torch.tensor(
                    [self.ids[kind].get(f.entities[i] or "", NOT_IN_DOMAIN) for f in own]
                )
                for i, kind in enumerate(self.program.predicates[name].types)
            }
            found = self.matcher.find(self.pattern(table, name, tuple(columns)), columns)
            places.update(zip(own, found.tolist(), strict=True))
        return places

    def num_groundings(self, types: Collection[str]) -> float:
        return math.prod(float(len(self.domains[kind])) for kind in types)

    def _tables(self) -> dict[tuple[TableKind, str], Ids]:
        # The unknown atoms come first, so that their fact ids are their numbers.
        tables = {(TableKind.UNKNOWN, name): atoms.unknown for name, atoms in self.atoms.items()}
        for name, atoms in self.atoms.items():
            tables[TableKind.TRUE, name] = atoms.true
            tables[TableKind.POSSIBLE, name] = np.concatenate([atoms.true, atoms.unknown])
            tables[TableKind.OBSERVED, name] = atoms.unknown[atoms.observed]
        for kind, names in self.domains.items():
            tables[TableKind.DOMAIN, kind] = np.arange(len(names))[:, None]
            tables[TableKind.EQUAL, kind] = np.arange(len(names))[:, None].repeat(2, 1)
        return tables


def _as_one_table(tables: list[Ids]) -> FactTable:
    sizes, arities = np.array([rows.shape for rows in tables]).T
    relation = np.repeat(np.arange(len(tables)), sizes)
    ptr = np.append(0, np.cumsum(arities[relation]))
    member = np.concatenate([rows.ravel() for rows in tables])
    return FactTable(*map(torch.from_numpy, (relation, ptr, member)))
