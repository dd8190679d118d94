"""Rules as atoms, from which their text is written and which model files hold.

Unlike the rows of `table.py`, atoms depend on no numbering of steps and roles.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import offsets
from refactor_kg.ops.walks.links import Steps
from refactor_kg.rules.mapping_kernels import FREE, SHARED
from refactor_kg.rules.mappings import body_terms, slots_bound
from refactor_kg.rules.table import (
    CHAIN_3,
    CONSTANT,
    JOIN,
    MAPPING,
    NONE,
    ROLE,
    ROW_WIDTH,
    USER,
)

MOST_ATOMS = 4  # The head, and a body of three.
# A term is an entity's id, or ANY for a variable that occurs once, or `variable(number)`.
ANY = -1


def variable(number: Ids | int) -> Ids:
    """Its term, and the other way round. Those below SHARED are the head's."""
    return -2 - np.asarray(number)


_X, _Y, _A, _B = variable(np.array([0, 1, SHARED, SHARED + 1]))
# By a chain's length: the variables that each of its atoms leaves and enters.
_LEAVES = np.array([[_X, ANY, ANY, ANY], [_X, _X, ANY, ANY], [_X, _X, _A, ANY], [_X, _X, _A, _B]])
_ENTERS = np.array([[_Y, ANY, ANY, ANY], [_Y, _Y, ANY, ANY], [_Y, _A, _Y, ANY], [_Y, _A, _B, _Y]])
_CHAINS = _LEAVES, _ENTERS


class RuleAtoms(NamedTuple):
    """A user's rule has no atoms here: its text is among the method's options, in this order."""

    kind: Ids  # [rules], as in `table.py`. It says how groundings are counted.
    relation: Ids  # [rules, MOST_ATOMS]: the head's, then the body's, then NONE
    terms: Ids  # Those of every atom in turn, unpadded.


class AtomCodec:
    """Between rows and atoms, for relations of these arities."""

    def __init__(self, arity: Tensor) -> None:
        self.steps, self.first_role = Steps(arity), offsets(arity).numpy()
        self.arity = np.append(arity.numpy(), 0)  # NONE has no terms.

    def relations(self, rows: Ids) -> Ids:
        """`RuleAtoms.relation` alone."""
        kind, relation = rows[:, 0], np.full((len(rows), MOST_ATOMS), NONE)
        of_step = np.append(self.steps.relation, NONE)
        relation[kind <= CHAIN_3] = of_step[rows[kind <= CHAIN_3, 1:5]]
        relation[kind == CONSTANT, :2] = of_step[rows[kind == CONSTANT][:, [1, 3]]]
        roles = rows[kind == ROLE, 1:3]
        relation[kind == ROLE, :2] = np.searchsorted(self.first_role, roles, "right") - 1
        relation[_is_wide(kind), :3] = rows[_is_wide(kind)][:, [1, 2, 4]]
        return relation

    def atoms(self, rows: Ids) -> RuleAtoms:
        kind, relation = rows[:, 0], self.relations(rows)
        start = self.starts(relation)
        terms = np.full(self.arity[relation].sum(), ANY)

        def fill_along(start: Ids, step: Ids, source: Ids, target: Ids) -> None:
            _, leaves, enters = self.steps.ends(step)
            terms[start + leaves], terms[start + enters] = source, target

        rule, atom = np.nonzero((kind <= CHAIN_3)[:, None] & (relation != NONE))
        ends = _LEAVES[kind[rule], atom], _ENTERS[kind[rule], atom]
        fill_along(start[rule, atom], rows[rule, 1 + atom], *ends)
        own = kind == CONSTANT
        fill_along(start[own, :2], rows[own][:, [1, 3]], _X, rows[own][:, [2, 4]])
        own = kind == ROLE
        terms[start[own, :2] + rows[own, 1:3] - self.first_role[relation[own, :2]]] = _X
        wide, start = rows[_is_wide(kind)], start[_is_wide(kind)]
        rule, position = np.nonzero(slots_bound(wide, self.arity))
        terms[start[rule, 0] + position] = variable(position)
        numbers = body_terms(wide, self.arity)
        rule, atom, position = bound = np.nonzero(numbers != FREE)
        terms[start[rule, 1 + atom] + position] = variable(numbers[bound])
        return RuleAtoms(kind, relation, terms)

    def rows(self, atoms: RuleAtoms) -> Ids:
        kind, relation, terms = atoms
        rows = np.full((len(kind), ROW_WIDTH), NONE)
        rows[:, 0] = kind
        owner = np.arange(relation.size).repeat(self.arity[relation].ravel())
        position = np.arange(len(terms)) - self.starts(relation).ravel()[owner]

        def per_atom(values: Ids, chosen: np.ndarray) -> Ids:
            """`[rules, MOST_ATOMS]`: the value of each atom's one chosen term."""
            found = np.zeros(relation.size, np.int64)
            found[owner[chosen]] = values[chosen]
            return found.reshape(relation.shape)

        length = kind.clip(max=CHAIN_3)
        ends = (per_atom(position, terms == table[length].ravel()[owner]) for table in _CHAINS)
        steps = np.where(relation == NONE, NONE, self.steps.between(relation, *ends))
        rows[kind <= CHAIN_3, 1:5] = steps[kind <= CHAIN_3]
        of_x, own = per_atom(position, terms == _X), kind == CONSTANT
        steps = self.steps.between(relation, of_x, per_atom(position, terms >= 0))
        rows[own, 1:5:2], rows[own, 2:5:2] = steps[own, :2], per_atom(terms, terms >= 0)[own, :2]
        rows[kind == ROLE, 1:3] = (self.first_role[relation] + of_x)[kind == ROLE, :2]
        rows[kind == USER, 1] = np.arange((kind == USER).sum())
        own, packed = _is_wide(kind), np.zeros(relation.size, np.int64)
        np.add.at(packed, owner, np.where(terms == ANY, FREE, variable(terms)) << 4 * position)
        packed = np.where(relation == NONE, NONE, packed.reshape(relation.shape))
        rows[own, 1], rows[own, 2::2] = relation[own, 0], relation[own, 1:3]
        rows[own, 3::2] = packed[own, 1:3]
        return rows

    def starts(self, relation: Ids) -> Ids:
        """Where each atom's terms start."""
        arity = self.arity[relation]
        return arity.cumsum().reshape(arity.shape) - arity

    def to_tensors(self, rows: Tensor) -> dict[str, Tensor]:
        atoms = self.atoms(rows.cpu().numpy())._asdict()
        return {name: torch.from_numpy(ids.astype(np.int32)) for name, ids in atoms.items()}

    def from_tensors(self, tensors: dict[str, Tensor]) -> Tensor:
        atoms = RuleAtoms(**{name: ids.long().numpy() for name, ids in tensors.items()})
        return torch.from_numpy(self.rows(atoms))


def _is_wide(kind: Ids) -> np.ndarray:
    return (kind == MAPPING) | (kind == JOIN)
