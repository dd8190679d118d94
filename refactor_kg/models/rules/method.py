"""Mined rules as a log-linear ranking model."""

from dataclasses import dataclass
from typing import ClassVar

from refactor_kg.errors import InputError
from refactor_kg.logic import Atom
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.method import Method
from refactor_kg.rules.chains import MAX_LENGTH
from refactor_kg.rules.formulas import as_rule, body_of


@dataclass(frozen=True)
class Rules(Method):
    """A candidate's score sums `weight × (1 + log groundings)` over the rules that propose it.

    Args:
        max_length: Atoms in a chain's body, up to 3. By default 3, or 2 on dense graphs.
        min_support: The fewest facts that a chain must predict. A rule with constants needs 2.
        max_rules: The most rules of each kind for a relation. Those with most support are kept.
        walk_budget: The most walks per hop from one entity.
        max_examples: Facts to mine and count on. A rare relation has more than its share.
        epochs: Passes over those facts to fit the weights.
        added: Your own rules, such as `"born_in(?x, ?y) => lives_in(?x, ?y)"`.
        removed: Rules never to use.
        sampled: Whether a training step scores only a sample of the entities. By default, on a
            large graph.

    Example:
        >>> method = rk.models.Rules(max_length=2, added="child(?y, ?x) => parent(?x, ?y)")
        >>> method.added
        ('child(?y, ?x) => parent(?x, ?y)',)
    """

    name: ClassVar[str] = "rules"
    transfers: ClassVar[bool] = True

    max_length: int | None = None
    min_support: int = 1
    max_rules: int = 2000
    walk_budget: int = 2**17
    max_examples: int = 30_000
    epochs: int = 2
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    sampled: bool | None = None

    def __post_init__(self) -> None:
        self._require_count("max_length", "min_support", "max_rules", "walk_budget")
        self._require_count("max_examples", "epochs")
        self._require_flag("sampled")
        if (self.max_length or 0) > MAX_LENGTH:
            raise InputError(f"max_length must be at most {MAX_LENGTH}, not {self.max_length}.")
        for field in ("added", "removed"):
            rules = getattr(self, field)
            rules = rules if isinstance(rules, list | tuple) else [rules]
            object.__setattr__(self, field, tuple(str(as_rule(rule)) for rule in rules))
        for rule in map(as_rule, self.added):
            if not all(isinstance(part, Atom) for part in body_of(rule)):
                raise InputError(f"{rule}: the body of an added rule may have only atoms.")
            if rule.head.variables and not set(rule.head.variables) & set(rule.body.variables):
                raise InputError(f"{rule}: the head shares no variable with the body.")

    def resolved(self, defaults: Defaults) -> Rules:
        length = self.max_length or defaults.max_length(self.walk_budget)
        return self._filled(max_length=length, sampled=defaults.sampled)
