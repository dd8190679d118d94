"""Everything besides its weights that decides the pretrained model's scores."""

from dataclasses import dataclass, fields
from typing import Any

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote


@dataclass(frozen=True)
class CountingConfig:
    """How much of a graph is counted, and how far a query reaches.

    Args:
        max_examples: Facts to mine and count rules on. Rare relations keep all of theirs.
        max_relation_examples: The most of them that one relation has.
        max_holders: Entities of a role whose other roles are counted.
        max_length: Atoms in a chain. Three are followed only where they stay within the budget.
        min_support: The fewest facts that a chain must predict.
        max_rules: Of each family, per head. A head with more keeps those with the most examples.
        walk_budget: The most walks per hop that rules follow from one entity.
        walks_to_reach: A query takes the number of hops that gives about this many walks,
        min_hops: but at least this many,
        max_hops: and at most this many.
        max_pairs: The most entities that a query gives a state, on a small graph.
        max_links: The most links that it looks at there.
        small_graph: With more facts than this, both budgets grow in proportion,
        max_widening: up to this factor.
    """

    max_examples: int = 30_000
    max_relation_examples: int = 1500
    max_holders: int = 5000
    max_length: int = 3
    min_support: int = 1
    max_rules: int = 500
    walk_budget: int = 2**14
    walks_to_reach: int = 400
    min_hops: int = 3
    max_hops: int = 6
    max_pairs: int = 512
    max_links: int = 2048
    small_graph: int = 20_000
    max_widening: int = 4


@dataclass(frozen=True)
class NetworkConfig:
    """The network's sizes, and the counting that it was trained with.

    Args:
        channels: The width of the states. 32 and 64 have the fastest kernels.
        layers: Rounds of messages. Those past a query's last hop stay within its reach.
        pair_channels: The width of the vector that a pair of roles gets from its statistics.
        profile_channels: The width of an entity's profile.
        hidden_channels: The width of the other small perceptrons.
        counting: See `CountingConfig`.
    """

    channels: int = 32
    layers: int = 6
    pair_channels: int = 64
    profile_channels: int = 16
    hidden_channels: int = 32
    counting: CountingConfig = CountingConfig()

    @classmethod
    def from_dict(cls, options: Any) -> NetworkConfig:
        """From `asdict`. Every option must be there, or a changed default would change a model."""
        counting = _complete(CountingConfig, _complete(cls, options)["counting"])
        return cls(**options | {"counting": CountingConfig(**counting)})


def _complete(kind: type, options: Any) -> dict[str, Any]:
    names = [field.name for field in fields(kind)]
    if not (isinstance(options, dict) and options.keys() == set(names)):
        raise InputError(f"config must be a dict with {', '.join(names)}, not {quote(options)}.")
    return options
