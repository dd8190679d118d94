"""A small network that weighs the clues, to tell which entity of a fact is wrong, if any."""

import math
import time

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, silu
from torch_geometric.utils import scatter

from refactor_kg.facts.fact_table import offsets
from refactor_kg.tasks.audit.corruptions import FOLDS, TrainingSet
from refactor_kg.training import Plan, Run
from refactor_kg.training.seeding import seeded

# Of the facts, those that training allows to be wrong. With much less, a common kind of error
# teaches the classifier that it is normal.
_TOLERATED_SHARE = 0.25
_BLAME_WEIGHT = 0.3  # Of the loss for blaming the wrong slot of a corruption.
_JITTER = 0.15  # Noise on the standardised clues, so that it can't learn facts by heart.
_CHANNELS, _BATCH_SIZE, _RATE = 64, 192, 0.02
_STEPS_PER_ROOT_FACT, _STEPS = 7, (150, 3000)
# Up to so many facts, an error could be learned by heart. Each fold then has a classifier that
# learns only from the others, and the weight decay is 1. With more facts, it falls.
_FEW_FACTS = 5000
_SAMPLE, _FACTS_AT_ONCE, _FAR = 2**14, 2**12, 30


class SlotClassifiers(nn.Module):
    """Several side by side. Each reads a slot's role, its clues, and its fact's other slots'."""

    def __init__(self, count: int, width: int, num_roles: int) -> None:
        super().__init__()
        self.first, self.direct = (nn.Linear(2 * width, n * count) for n in (_CHANNELS, 1))
        self.role = nn.Parameter(torch.zeros(num_roles, count * _CHANNELS))
        self.second = nn.Parameter(torch.randn(count, _CHANNELS, _CHANNELS) / (2 * _CHANNELS**0.5))
        self.bias = nn.Parameter(torch.zeros(count, 1, _CHANNELS))
        self.last = nn.Parameter(torch.zeros(count, _CHANNELS, 1))

    def forward(self, clues: Tensor, role: Tensor, fact: Tensor) -> Tensor:
        """`[slots, count]` log-odds."""
        others = (scatter(clues, fact)[fact] - clues) / (fact.bincount()[fact, None] - 1).clamp(1)
        clues = torch.cat([clues, others], 1)
        x = silu(self.first(clues) + self.role.index_select(0, role))
        x = torch.baddbmm(self.bias, x.view(len(x), -1, _CHANNELS).transpose(0, 1), self.second)
        return (silu(x) @ self.last)[:, :, 0].t() + self.direct(clues)


def fact_log_odds(of_slots: Tensor, fact: Tensor) -> Tensor:
    """A mistake is in one slot or another, so their odds add up."""
    return scatter(of_slots.clamp(-_FAR, _FAR).exp(), fact, reduce="mean").log()


def slot_log_odds(clues: Tensor, examples: TrainingSet, arity: Tensor, run: Run) -> Tensor:
    """For each slot of the graph: how much likelier its clues are if its entity is wrong."""
    generator, role = run.generator(), examples.facts.slot_roles(offsets(arity))
    sample = clues[torch.randint(len(clues), (_SAMPLE,), generator=generator)].float()
    mean, spread = sample.mean(0), sample.std(0).clamp(min=0.1)
    count = FOLDS if examples.num_real <= _FEW_FACTS else 1
    with seeded(run.seed):
        classifier = SlotClassifiers(count, clues.size(1), int(arity.sum()))

    def of_slots(fact: Tensor, slot: Tensor, jitter: float) -> Tensor:
        x = (clues.index_select(0, slot) - mean) / spread
        x += jitter * torch.randn(x.shape, generator=generator) if jitter else 0
        return classifier(x, role[slot], fact)

    real, size = examples.num_real, _BATCH_SIZE // round(count**0.5)
    is_false = torch.arange(2.0).repeat_interleave(size)[:, None].expand(-1, count)
    steps = min(max(round(_STEPS_PER_ROOT_FACT * math.sqrt(real)), _STEPS[0]), _STEPS[1])
    plan = Plan(steps, checks=0, warm_up=0.05, cool_down=0.95)
    decay = min(1.0, math.sqrt(_FEW_FACTS / real))
    optimizer = torch.optim.AdamW(classifier.parameters(), _RATE, weight_decay=decay, fused=True)
    start, seconds = time.monotonic(), max(run.clock.seconds_left, 1e-9)
    for step in range(steps):
        by_clock = (time.monotonic() - start) / seconds
        if (progress := max(step / steps, min(by_clock, step / _STEPS[0]))) >= 1:
            break
        optimizer.param_groups[0]["lr"] = _RATE * plan.rate(progress)
        kinds = (0, real), (real, len(examples))
        batch = torch.cat([torch.randint(*kind, (size,), generator=generator) for kind in kinds])
        may_learn = (examples.fold[batch, None] != torch.arange(count)) | (count == 1)
        fact, slot = examples.slots(batch)
        with torch.enable_grad():
            blame = of_slots(fact, slot, _JITTER)
            odds = fact_log_odds(blame, fact)
            loss = binary_cross_entropy_with_logits(
                _against_graph(odds), is_false, reduction="none"
            )
            rightly = blame.masked_fill(examples.is_innocent[slot, None], -_FAR)
            misplaced = odds - fact_log_odds(rightly, fact)
            ((loss + _BLAME_WEIGHT * misplaced) * may_learn).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        blocks = torch.arange(real).split(_FACTS_AT_ONCE)
        found = [of_slots(*examples.slots(block), 0) for block in blocks]
    own = (examples.fold[:real] % count).repeat_interleave(examples.facts.arity[:real])
    odds = torch.cat(found).gather(1, own[:, None])[:, 0]
    return run.shard.summed(odds * run.shard.is_first)  # Clocks may have differed.


def _against_graph(odds: Tensor) -> Tensor:
    """From log-odds against true facts, to those against the graph's, of which some are wrong."""
    wrong = torch.tensor(_TOLERATED_SHARE)
    return -((1 - wrong).log() - odds).logaddexp(wrong.log())
