"""A small network that weighs the clues, to tell which entity of a fact is wrong, if any."""

import math
import time

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.utils import scatter

from refactor_kg.facts.fact_table import offsets
from refactor_kg.tasks.audit.corruptions import Examples
from refactor_kg.training import Plan, Run
from refactor_kg.training.seeding import seeded

# Of the facts, those that training allows to be wrong. With much less, a common kind of error
# teaches the classifier that it is normal.
_TOLERATED_SHARE = 0.25
_JITTER = 0.15  # Noise on the standardised clues, so that it can't learn facts by heart.
_CHANNELS, _BATCH_SIZE, _RATE = 64, 192, 0.02
_STEPS_PER_ROOT_FACT, _STEPS = 7, (150, 3000)
_DECAY_FACTS = 5000  # The weight decay is 1 up to this many facts, and then falls.
_SAMPLE, _FACTS_AT_ONCE, _FAR = 2**14, 2**12, 30


class SlotClassifier(nn.Module):
    """Reads a slot's role, its clues, and the mean of those of the fact's other slots."""

    def __init__(self, width: int, num_roles: int) -> None:
        super().__init__()
        self.first, self.direct = nn.Linear(2 * width, _CHANNELS), nn.Linear(2 * width, 1)
        self.role = nn.Parameter(torch.zeros(num_roles, _CHANNELS))
        self.rest = nn.Sequential(
            nn.SiLU(), nn.Linear(_CHANNELS, _CHANNELS), nn.SiLU(), nn.Linear(_CHANNELS, 1)
        )

    def forward(self, clues: Tensor, role: Tensor, fact: Tensor) -> Tensor:
        others = (scatter(clues, fact)[fact] - clues) / (fact.bincount()[fact, None] - 1).clamp(1)
        x = torch.cat([clues, others], 1)
        return (self.rest(self.first(x) + self.role.index_select(0, role)) + self.direct(x))[:, 0]


def fact_log_odds(of_slots: Tensor, fact: Tensor) -> Tensor:
    """A mistake is in one slot or another, so their odds add up."""
    return scatter(of_slots.clamp(-_FAR, _FAR).exp(), fact, reduce="mean").log()


def slot_log_odds(clues: Tensor, examples: Examples, arity: Tensor, run: Run) -> Tensor:
    """For each slot of the graph: how much likelier its clues are if its entity is wrong."""
    generator, role = run.generator(), examples.facts.slot_roles(offsets(arity))
    sample = clues[torch.randint(len(clues), (_SAMPLE,), generator=generator)].float()
    mean, spread = sample.mean(0), sample.std(0).clamp(min=0.1)
    with seeded(run.seed):
        classifier = SlotClassifier(clues.size(1), int(arity.sum()))

    def of_slots(chosen: Tensor, jitter: float) -> tuple[Tensor, Tensor]:
        fact, slot = examples.slots(chosen)
        x = (clues.index_select(0, slot) - mean) / spread
        x += jitter * torch.randn(x.shape, generator=generator) if jitter else 0
        return classifier(x, role[slot], fact), fact

    real, is_false = examples.num_real, torch.arange(2.0).repeat_interleave(_BATCH_SIZE)
    steps = min(max(round(_STEPS_PER_ROOT_FACT * math.sqrt(real)), _STEPS[0]), _STEPS[1])
    plan = Plan(steps, checks=0, warm_up=0.05, cool_down=0.95)
    decay = min(1.0, math.sqrt(_DECAY_FACTS / real))
    optimizer = torch.optim.AdamW(classifier.parameters(), _RATE, weight_decay=decay, fused=True)
    start, seconds = time.monotonic(), max(run.clock.seconds_left, 1e-9)
    for step in range(steps):
        by_clock = (time.monotonic() - start) / seconds
        if (progress := max(step / steps, min(by_clock, step / _STEPS[0]))) >= 1:
            break
        optimizer.param_groups[0]["lr"] = _RATE * plan.rate(progress)
        kinds = (0, real), (real, len(examples))
        batch = [torch.randint(*kind, (_BATCH_SIZE,), generator=generator) for kind in kinds]
        with torch.enable_grad():
            odds = _against_graph(fact_log_odds(*of_slots(torch.cat(batch), _JITTER)))
            binary_cross_entropy_with_logits(odds, is_false).backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        found = [of_slots(block, 0)[0] for block in torch.arange(real).split(_FACTS_AT_ONCE)]
    return run.shard.summed(torch.cat(found) * run.shard.is_first)  # Clocks may have differed.


def _against_graph(odds: Tensor) -> Tensor:
    """From log-odds against true facts, to those against the graph's, of which some are wrong."""
    wrong = torch.tensor(_TOLERATED_SHARE)
    return -((1 - wrong).log() - odds).logaddexp(wrong.log())
