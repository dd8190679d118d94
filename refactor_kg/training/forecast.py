"""How long training will take, from a few steps that change no weight."""

import time
from itertools import islice

import torch

from refactor_kg.evaluation.split import Split
from refactor_kg.training.clock import Clock
from refactor_kg.training.loop import Trainable
from refactor_kg.training.progress import announce, duration
from refactor_kg.training.resumable_batches import ResumableBatches
from refactor_kg.training.run import Run

_TRIAL_STEPS = 5


@torch.enable_grad()
def training_seconds(scorer: Trainable, split: Split, run: Run) -> float:
    """For a scorer whose `losses` keep no state. The first step, which compiles, isn't counted.

    The next are still slow, by about as much as the optimiser and validation add later.
    """
    if not (steps := scorer.plan(split.train).steps):
        return 0.0
    scorer.graph_index, times = scorer.graph_index.of(split.train), []
    batches = ResumableBatches(run.generator(), asked=split.asked)
    for loss in islice(scorer.losses(split.train, batches), _TRIAL_STEPS):
        loss.backward()
        scorer.zero_grad()
        times.append(time.monotonic())
    step = float(torch.tensor(times, dtype=torch.float64).diff().median())
    return step * steps


def announce_forecast(seconds: float, clock: Clock) -> None:
    text = f"Training takes about {duration(seconds)}"
    if seconds > (left := clock.seconds_left):
        text += f" in full, and will be shortened to {duration(left)}"
    announce(text + ".")
