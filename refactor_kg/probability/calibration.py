"""The small network that turns a fact's clues into its log odds, for any scorer."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear, pad, silu

from refactor_kg.default_methods import DEFAULT_MISSING
from refactor_kg.probability.clues import CLUES, Clues

MISSING_PER_FACT = 1 / 9  # What the network's odds assume: a tenth of the true facts is missing.
PRIOR = Path(__file__).with_name("prior.safetensors")
# Each clue is held to the range that pretraining showed, and then scaled to [-1, 1].
RANGES = {
    "log_share": (-14, 0),
    "behind_best": (-12, 0),
    "lead": (-4, 20),
    "rest": (-4.6, 6),
    "spread": (0, 8),
    "far_spread": (0, 8),
    "scored": (0, 1),
    "answered": (0, 1),
    "known_answers": (0, 5),
    "expected_gaps": (-6, 5),
    "single_answers": (-5, 7),
    "least_expected": (-4, 4),
    "most_expected": (-4, 4),
    "degree": (0, 6),
    "relation_size": (0, 8),
    "fillers": (0, 7),
    "arity": (1, 4),
    "pretrained": (0, 1),
}
_PIVOT = 3.0  # A relation's slope turns about a probability of 0.05.
_CLUE, _NUMBERS = "clue.", {"log_scale", "missing", "threshold"}

type Weights = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Calibration:
    """All that one model's probabilities depend on, besides its scores and its graph.

    Attributes:
        missing: The share of true facts that the graph is assumed to lack.
        weights: Of `log_odds`: pretrained, and then corrected on withheld facts.
        log_scale: Of the factor that makes the model's scores logits.
        threshold: The log odds from which `classify` calls a fact true, if they are known yet.
    """

    missing: float = DEFAULT_MISSING
    weights: Weights = field(default_factory=lambda: _assembled(load_file(PRIOR)))
    log_scale: float = 0.0
    threshold: float | None = None

    @classmethod
    def from_named(cls, tensors: Weights) -> Calibration:
        """A file of format 1 has only `log_scale`, and gets the pretrained weights."""
        given: dict[str, Any] = {name: float(tensors[name]) for name in tensors.keys() & _NUMBERS}
        if weights := {name: tensors[name] for name in tensors.keys() - _NUMBERS}:
            given["weights"] = _assembled(weights)
        return cls(**given)

    def named(self) -> Weights:
        numbers = {name: vars(self)[name] for name in _NUMBERS if vars(self)[name] is not None}
        exact = {name: torch.tensor(value, dtype=torch.double) for name, value in numbers.items()}
        return by_clue(self.weights) | exact

    @property
    def scale(self) -> float:
        return math.exp(self.log_scale)

    def probability(self, log_odds: Tensor) -> Tensor:
        """All odds grow with the number of missing facts, so `missing` changes no order."""
        factor = self.missing / (1 - self.missing) / MISSING_PER_FACT
        return (log_odds + math.log(factor)).sigmoid()


def log_odds(weights: Weights, clues: Clues) -> Tensor:
    """One layer reads each slot, and a second the mean over a fact's slots.

    They add to the mean log share, which keeps unlikely facts in order where the clues are cut off.
    """
    values = clues.values.to(weights["slot"])
    low, high = values.new_tensor([RANGES[name] for name in CLUES]).T
    scaled = (values.clamp(low, high) - low) / (high - low) * 2 - 1
    slots = silu(linear(scaled, weights["slot"], weights["slot_bias"]))
    hidden = silu(linear(clues.mean(slots), weights["fact"], weights["fact_bias"]))
    share, scored = clues.mean(values[:, [CLUES.index("log_share"), CLUES.index("scored")]]).T
    shared = hidden @ weights["out"] + weights["out_bias"] + share / scored
    # Relations that are newer than the correction get the last row, which is zero.
    own = pad(weights["relation"], (0, 0, 0, 1))
    shift, log_slope = own.index_select(0, clues.relation.clamp(max=len(own) - 1)).T
    return (shared + _PIVOT) * log_slope.exp() - _PIVOT + shift


def by_clue(weights: Weights) -> Weights:
    """With the first layer's columns by name, as files hold them."""
    columns = zip(CLUES, weights["slot"].T.contiguous(), strict=True)
    others = {name: tensor for name, tensor in weights.items() if name != "slot"}
    return others | {_CLUE + name: column.clone() for name, column in columns}


def _assembled(named: Weights) -> Weights:
    """A clue that is newer than the file counts for nothing."""
    absent = torch.zeros_like(named["slot_bias"])
    slot = torch.stack([named.get(_CLUE + name, absent) for name in CLUES], 1)
    return {name: named[name] for name in named if not name.startswith(_CLUE)} | {"slot": slot}
