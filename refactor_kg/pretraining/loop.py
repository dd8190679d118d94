"""Training the network on a stream of episodes."""

import copy
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch.optim import AdamW, Muon, Optimizer
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.episode import Episode
from refactor_kg.models.pretrained.network import PretrainedNetwork
from refactor_kg.ops.distributed import Shard
from refactor_kg.pretraining.episodes import as_relations, draw_episode
from refactor_kg.training.progress import reporting
from refactor_kg.training.seeding import seeded
from refactor_kg.training.sharing import pool_gradients

_HELD_OUT_QUERIES = 128  # Per episode
_WARM_UP, _COOL_DOWN = 0.05, 0.7  # As shares of the steps.
_NARROWEST_MATRIX = 8
_AVERAGED_SHARE = 0.03  # The moving average of the weights spans this share of the steps.


@dataclass(frozen=True)
class Pretraining:
    """The defaults made the weights that ship with the package.

    Args:
        steps: Steps of the optimiser.
        batch_size: Queries per step, all from one episode.
        learning_rate: At its peak.
        weight_decay: Decoupled, as in AdamW.
        steps_per_episode: A new episode is drawn this often,
        pool_size: and each step takes one of this many of the latest.
        held_out: Episodes that are never trained on. The best weights on them are returned.
        checks: How often they are scored.
        seed: Decides the episodes, the batches and the initial weights.
        network: The network's sizes.
    """

    steps: int = 16_000
    batch_size: int = 32
    learning_rate: float = 0.003
    weight_decay: float = 0.02
    steps_per_episode: int = 25
    pool_size: int = 96
    held_out: int = 24
    checks: int = 5
    seed: int = 0
    network: NetworkConfig = NetworkConfig()  # noqa: RUF009 (it is frozen)


def pretrain(graphs: Sequence[KnowledgeGraph], settings: Pretraining) -> PretrainedNetwork:
    """Learn from pieces of these graphs of triples, and from generated graphs.

    Under `rk.together`, the processes share each episode's counting and each batch.
    """
    episodes, generator = _episodes(graphs, settings), torch.Generator().manual_seed(settings.seed)
    held_out = [next(episodes) for _ in range(settings.held_out)]
    with seeded(settings.seed):
        network = PretrainedNetwork(settings.network)
    optimizers = _optimizers(network, settings)
    decay = max(0, 1 - 1 / (_AVERAGED_SHARE * settings.steps))
    averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay))
    best, lowest = network, math.inf
    schedule = _schedule(episodes, settings, generator)
    first = next(schedule)  # It fills the pool, which would spoil the estimate of the time left.
    with reporting("Pretraining") as reporter:
        for step, episode in enumerate(chain([first], schedule), 1):
            _set_gradients(network, episode, settings.batch_size, generator)
            _descend(network, optimizers, settings.learning_rate * _rate(step, settings.steps))
            averaged.update_parameters(network)
            reporter.advance_to(step / settings.steps)
            if step == settings.steps or step % math.ceil(settings.steps / settings.checks) == 0:
                assert isinstance(averaged.module, PretrainedNetwork)
                loss = held_out_loss(averaged.module, held_out)
                reporter.status(f"step {step:,}, held-out loss {loss:.3f}")
                if loss <= lowest:
                    best, lowest = copy.deepcopy(averaged.module), loss
    return best


@torch.no_grad()
def held_out_loss(network: PretrainedNetwork, episodes: Sequence[Episode]) -> float:
    """On the same queries at every call."""
    generator = torch.Generator().manual_seed(0)
    losses = [e.loss(network, e.draw(_HELD_OUT_QUERIES, generator)) for e in episodes]
    return Shard.current().highest(float(sum(losses)) / max(1, len(losses)))


def _episodes(graphs: Sequence[KnowledgeGraph], settings: Pretraining) -> Iterator[Episode]:
    real, rng = [as_relations(graph) for graph in graphs], np.random.default_rng(settings.seed)
    while True:
        yield draw_episode(rng, real, settings.network.counting, Shard.current())


def _schedule(
    episodes: Iterator[Episode], settings: Pretraining, generator: torch.Generator
) -> Iterator[Episode]:
    """Each step's episode. All are drawn a little early, so that the first steps have a choice
    and the last episodes are used as much as the others."""
    total = math.ceil(settings.steps / settings.steps_per_episode)
    pool, drawn = deque[Episode](maxlen=settings.pool_size), 0
    for step in range(settings.steps):
        while drawn < min(total, settings.pool_size / 2 + step / settings.steps_per_episode):
            pool.append(next(episodes))
            drawn += 1
        yield pool[int(torch.randint(len(pool), (), generator=generator))]


def _optimizers(network: PretrainedNetwork, settings: Pretraining) -> list[Optimizer]:
    """Muon for the matrices, and AdamW for the biases, scales and readouts."""
    matrices, others = list[torch.Tensor](), list[torch.Tensor]()
    for weight in network.parameters():
        is_matrix = weight.dim() == 2 and min(weight.shape) >= _NARROWEST_MATRIX
        (matrices if is_matrix else others).append(weight)
    rate, decay = settings.learning_rate, settings.weight_decay
    muon = Muon(matrices, rate, decay, adjust_lr_fn="match_rms_adamw")  # One rate then suits both.
    return [muon, AdamW(others, rate, weight_decay=decay, fused=True)]


def _rate(step: int, steps: int) -> float:
    """As a share of the peak. It rises, stays, and falls to zero."""
    return min(step / (_WARM_UP * steps), 1, (steps - step + 1) / (_COOL_DOWN * steps))


def _descend(network: PretrainedNetwork, optimizers: list[Optimizer], rate: float) -> None:
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()


def _set_gradients(
    network: PretrainedNetwork, episode: Episode, size: int, generator: torch.Generator
) -> None:
    """Of one batch's mean loss."""
    queries, loss, shard = episode.draw(size, generator), torch.zeros(()), Shard.current()
    if len(own := queries[shard.turns]):
        loss = episode.loss(network, own) * len(own) / len(queries)
        loss.backward()
    if shard.count > 1:
        pool_gradients(list(network.parameters()), loss, shard)
