import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Data, HeteroData

from refactor_kg.nn.checks import checked_ids
from refactor_kg.nn.loading.subgraphs import Subgraphs


class FactLoader(DataLoader[Data]):
    """Mini-batches of facts of any arity, each with a sample of the facts around them.

    It is PyG's `LinkNeighborLoader` for typed hyperedges, and needs neither pyg-lib nor
    torch-sparse. A batch's own facts are never among its edges, so a model can't read off the
    answers. The time for a batch depends on `batch_size` and `num_neighbors`, and not on the size
    of the graph or of its hubs.

    A batch is a `Data` with nodes of its own numbering. If the graph has a `hyperedge_index`, read
    `hyperedge` for `edge`:

    | Attribute | Holds |
    |---|---|
    | `edge_index`, `edge_type` | the sampled facts |
    | `edge_label_index`, `edge_label_type` | the batch's own facts, in the same form |
    | `negative_index` | `num_negatives` random nodes |
    | `n_id`, `e_id`, `input_id` | the graph's ids of the nodes, sampled facts and own facts |
    | `x` and others | the sampled rows of each tensor that has one per node or per fact |

    Args:
        data: A `Data` with `edge_index` or `hyperedge_index`, a `KnowledgeGraph`, or a
            `HeteroData`, whose batches have the attributes of its `to_homogeneous()`.
        num_neighbors: For each hop, the most facts to draw for a node; -1 takes all of them.
        batch_size: The number of a batch's own facts.
        input_facts: The facts to make batches of, as ids or a mask. By default, all.
        num_negatives: Random nodes to add to each batch, with their neighbourhoods.
        hide_mirrors: Whether to hide `of(b, a)` with `has(a, b)`, where the graph stores a
            relation both ways. Repeats of a fact are always hidden with it.
        shuffle: Whether each epoch has a new order.
        seed: Decides all epochs, whatever `num_workers` is. By default torch's seed does.
        **kwargs: For `torch.utils.data.DataLoader`, such as `num_workers` and `drop_last`.

    Example:
        >>> facts = ["studied(ada, maths, london)", "born_in(ada, london)", "poet(byron)"]
        >>> data = rk.KnowledgeGraph.from_facts(facts).to_pyg()
        >>> batch = next(iter(rk.nn.FactLoader(data, num_neighbors=[10, 5], batch_size=1)))
        >>> batch.input_id, batch.e_id
        (tensor([0]), tensor([1]))
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Sequence[int],
        batch_size: int = 1,
        *,
        input_facts: Tensor | Sequence[int] | None = None,
        num_negatives: int = 0,
        hide_mirrors: bool = True,
        shuffle: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(num_neighbors, Sequence):
            raise TypeError(
                f"num_neighbors needs a number for each hop, like [10, 5], got {num_neighbors!r}"
            )
        _check_at_least(-1, "each of num_neighbors", *num_neighbors)
        _check_at_least(1, "batch_size", batch_size)
        _check_at_least(0, "num_negatives", num_negatives)
        subgraphs = Subgraphs(data, list(num_neighbors), num_negatives, hide_mirrors)
        facts = _chosen(input_facts, len(subgraphs.sampler.facts))
        seed = _new_seed(None) if seed is None else seed
        epochs = _Epochs(facts, int(batch_size), shuffle, kwargs.pop("drop_last", False), seed)
        # With its own generator, iterating leaves torch's random state alone.
        options: dict[str, Any] = {"collate_fn": _unchanged, "generator": torch.Generator()}
        super().__init__(subgraphs, batch_size=None, sampler=epochs, **options, **kwargs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} batches)"


class _Epochs:
    """Each batch's facts and seed. Workers then draw the same samples as the main process would."""

    def __init__(self, facts: Tensor, size: int, shuffle: bool, drop_last: bool, seed: int) -> None:
        self.facts, self.size, self.shuffle, self.drop_last = facts, size, shuffle, drop_last
        self.generator = torch.Generator().manual_seed(seed)

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(len(self.facts) / self.size)

    def __iter__(self) -> Iterator[tuple[list[int], int]]:
        # One draw for each epoch, however far workers have read ahead in the one before.
        generator, facts = torch.Generator().manual_seed(_new_seed(self.generator)), self.facts
        if self.shuffle:
            facts = facts[torch.randperm(len(facts), generator=generator)]
        for start in range(0, len(self) * self.size, self.size):
            yield facts[start : start + self.size].tolist(), _new_seed(generator)


def _chosen(given: Tensor | Sequence[int] | None, num_facts: int) -> Tensor:
    if given is None:
        return torch.arange(num_facts)
    facts = torch.as_tensor(given).cpu()
    if facts.dim() != 1 or (facts.dtype == torch.bool and len(facts) != num_facts):
        raise ValueError(
            f"input_facts must be a list of ids or a mask [{num_facts}], got {list(facts.shape)}"
        )
    if facts.dtype == torch.bool or not len(facts):
        return facts.nonzero().flatten()
    return checked_ids(facts, "fact", num_facts)


def _check_at_least(least: int, name: str, *values: object) -> None:
    for value in values:
        if not isinstance(value, Integral) or int(value) < least:
            raise ValueError(f"{name} must be an integer, {least} or more, got {value!r}")


def _new_seed(generator: torch.Generator | None) -> int:
    return int(torch.randint(2**62, (), generator=generator))


def _unchanged(batch: Any) -> Any:
    return batch
