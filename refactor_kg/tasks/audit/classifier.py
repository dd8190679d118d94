"""Small networks that weigh the clues, each for the folds that it didn't learn from."""

import math
import time

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding, silu

from refactor_kg.tasks.audit.corruptions import Examples
from refactor_kg.training import Clock, Plan

WRONG_SHARE = 0.05  # Of a graph's facts, presumed.
_JITTER = 0.4  # Noise on the standardised clues, so that a classifier can't learn facts by heart.
_CLASSIFIERS, _CHANNELS, _BATCH_SIZE, _RATE = 4, 64, 256, 0.02
_STEPS_PER_ROOT_FACT, _STEPS = 8, (150, 4000)
_DECAY_FACTS = 5000  # The weight decay is 1 up to this many facts, and then falls.
_FEW_EXAMPLES = 8  # With this many facts of a relation, a classifier may double a fact's odds.


class Classifiers(nn.Module):
    """Several two-layer networks side by side, each with a vector per relation."""

    def __init__(self, width: int, num_relations: int, generator: torch.Generator) -> None:
        super().__init__()

        def weight(rows: int, columns: int, scale: float) -> nn.Parameter:
            return nn.Parameter(
                scale * torch.randn(_CLASSIFIERS, rows, columns, generator=generator)
            )

        self.first = weight(width, _CHANNELS, width**-0.5)
        self.second = weight(_CHANNELS, _CHANNELS, _CHANNELS**-0.5)
        self.relation, self.bias = weight(num_relations, _CHANNELS, 0), weight(2, _CHANNELS, 0)
        self.last, self.direct = weight(_CHANNELS, 1, 0), weight(width, 1, 0)

    def forward(self, clues: Tensor, relation: Tensor) -> Tensor:
        """From `[classifiers, examples, clues]` and `[classifiers, examples]` to logits."""
        row = relation + self.relation.size(1) * torch.arange(_CLASSIFIERS)[:, None]
        bias = embedding(row, self.relation.flatten(0, 1)) + self.bias[:, :1]
        x = silu(torch.baddbmm(bias, clues, self.first))
        x = x + silu(torch.baddbmm(self.bias[:, 1:], x, self.second))
        return (x @ self.last + clues @ self.direct)[:, :, 0]


def log_odds(clues: Tensor, examples: Examples, generator: torch.Generator, clock: Clock) -> Tensor:
    """For each real fact: how much likelier its clues are for a corruption than for a true one.

    It standardises `clues` in place.
    """
    sample, relation = clues[examples.train], examples.facts.relation
    classifier = examples.fold % _CLASSIFIERS
    clues.sub_(sample.mean(0)).div_(sample.std(0, correction=0).clamp(min=0.1))
    classifiers = Classifiers(clues.size(1), int(relation.max()) + 1, generator)
    _train(classifiers, clues, examples, generator, clock)
    odds = []
    with torch.no_grad():
        for block in torch.arange(examples.num_real).split(2**11):
            logits = classifiers(clues[block].expand(_CLASSIFIERS, -1, -1), relation[block][None])
            odds.append(logits.gather(0, classifier[block][None])[0])
    return torch.cat(odds)


def most_log_odds(examples: Examples) -> Tensor:
    """For each real fact: the highest log-odds that its classifier has enough examples to claim.

    A classifier that saw a relation's corruptions but hardly any of its facts learns that the
    relation itself is a mistake, and is sure of it.
    """
    relation = examples.facts.relation[: examples.num_real]
    classifier = examples.fold[: examples.num_real] % _CLASSIFIERS
    unseen = relation * _CLASSIFIERS + classifier
    seen = relation.bincount()[relation] - unseen.bincount()[unseen]
    return (seen / _FEW_EXAMPLES).square().log1p()


@torch.enable_grad()
def _train(
    classifiers: Classifiers,
    clues: Tensor,
    examples: Examples,
    generator: torch.Generator,
    clock: Clock,
) -> None:
    steps = round(_STEPS_PER_ROOT_FACT * math.sqrt(examples.num_real))
    plan = Plan(min(max(steps, _STEPS[0]), _STEPS[1]), checks=0, warm_up=0.05, cool_down=0.95)
    decay = min(1.0, math.sqrt(_DECAY_FACTS / examples.num_real))
    optimizer = torch.optim.AdamW(classifiers.parameters(), _RATE, weight_decay=decay, fused=True)
    start, seconds = time.monotonic(), max(clock.seconds_left, 1e-9)
    for step, batch in enumerate(_batches(examples, plan.steps, generator)):
        by_clock = (time.monotonic() - start) / seconds
        progress = max(step / plan.steps, min(by_clock, step / _STEPS[0]))
        if progress >= 1:
            break
        optimizer.param_groups[0]["lr"] = _RATE * plan.rate(progress)
        jitter = _JITTER * torch.randn(_BATCH_SIZE, clues.size(1), generator=generator)
        logits = _against_graph(classifiers(clues[batch] + jitter, examples.facts.relation[batch]))
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(logits, (batch >= examples.num_real).float()).backward()
        optimizer.step()


def _against_graph(odds: Tensor) -> Tensor:
    """From log-odds against true facts, to those against the graph's, of which some are wrong."""
    return -(math.log(1 - WRONG_SHARE) - odds).logaddexp(torch.tensor(math.log(WRONG_SHARE)))


def _batches(examples: Examples, steps: int, generator: torch.Generator) -> Tensor:
    """`[steps, classifiers, batch]` examples from outside each one's folds, half of them false."""
    index, halves = torch.arange(len(examples)), []
    for classifier in range(_CLASSIFIERS):
        for is_kind in (index < examples.num_real, index >= examples.num_real):
            pool = index[is_kind & (examples.fold % _CLASSIFIERS != classifier)]
            drawn = torch.randint(len(pool), (steps, _BATCH_SIZE // 2), generator=generator)
            halves.append(pool[drawn])
    return torch.stack(halves, 1).view(steps, _CLASSIFIERS, -1)
