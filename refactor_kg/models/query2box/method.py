"""Query2Box: entities are points, and a query is a box around its answers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from refactor_kg.errors import InputError, LimitError
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic.query_tree import Constant, Hop, Intersection, Lookup, Node, Union
from refactor_kg.models.base.edges import source_and_type
from refactor_kg.models.base.method import Method
from refactor_kg.models.query2box.sampling import STRUCTURES, QuerySampler, Sample
from refactor_kg.nn.kge.boxes import Box, BoxIntersection, BoxProjection
from refactor_kg.ops.dense.boxes import box_distances, paired_box_distance
from refactor_kg.training import Plan, ResumableBatches, Trainable
from refactor_kg.training.negative_sampling import uniform_entities
from refactor_kg.training.optimizers import LazyAdam, read_rows

MAX_BOXES = 64
_MIN_STEPS, _MAX_STEPS, _QUERIES_PER_FACT = 1000, 50_000, 100
_NEGLIGIBLE = 9.0  # A negative this far behind the answer has next to no gradient.
_LARGEST_LEAD = 60.0  # Its exponential still fits float32.


@dataclass(frozen=True)
class Query2Box(Method):
    """Box embeddings, trained on sampled paths and intersections (Ren et al. 2020).

    Args:
        channels: Real numbers per point.
        hidden_channels: The width of the intersection's two small networks.
        loss: "softmax" over the answer and the negatives, or the paper's "margin".
        margin: A score is this less the distance. It also sets the initial distances.
        inside: The weight of the distance within a box.
        negatives: Entities drawn for each step. Each query takes those that don't answer it.
        batch_size: Queries per step, all of one structure.
        learning_rate: The learning rate of Adam. It falls to 0 over the second half of the steps.
        steps: By default enough for 100 queries per fact, from 1,000 to 50,000.

    Example:
        >>> rk.LinkPredictor(rk.models.Query2Box(channels=64, steps=2000))
        LinkPredictor('query2box', not fitted)
    """

    name: ClassVar[str] = "query2box"
    only_triples: ClassVar[bool] = True

    channels: int = 192
    hidden_channels: int = 32
    loss: str = "softmax"
    margin: float = 6.0
    inside: float = 0.1
    negatives: int = 384
    batch_size: int = 512
    learning_rate: float = 0.001
    steps: int | None = None

    def __post_init__(self) -> None:
        self._require_count("channels", "hidden_channels", "negatives", "batch_size", "steps")
        self._require_number("margin", "learning_rate")
        self._require_number("inside", zero_allowed=True)
        self._require_choice("loss", ("softmax", "margin"))


class Boxes(Trainable):
    title, memorises = "boxes", True

    def __init__(self, method: Query2Box, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        self.method, channels = method, method.channels
        scale = (method.margin + 2) / channels
        self.entity = nn.Parameter(torch.empty(self.num_entities, channels).uniform_(-scale, scale))
        self.project = BoxProjection(channels, 2 * len(graph.relations), scale)
        self.intersect = BoxIntersection(channels, method.hidden_channels)

    def entity_vectors(self) -> Tensor:
        return self.entity.detach()

    def forward(self, queries: Queries) -> Tensor:
        return self._scores(self._one_hop(queries), self.entity)

    @torch.no_grad()
    def tree_scores(self, tree: Node) -> Tensor:
        """`[entities]`, on the CPU. Of a union's boxes, the nearest counts."""
        scores = (self._scores(box, self.entity)[0] for box in self._boxes(tree))
        return torch.stack(list(scores)).amax(0).cpu()

    def plan(self, facts: FactTable) -> Plan:
        per_pass = len(facts) / self.method.batch_size
        derived = min(max(_MIN_STEPS, round(_QUERIES_PER_FACT * per_pass)), _MAX_STEPS)
        return Plan(self.method.steps or derived, 4, math.ceil(2 * per_pass), cool_down=0.5)

    def optimizer(self) -> torch.optim.Optimizer:
        return LazyAdam(self.parameters(), self.method.learning_rate)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        generator = batches.generator
        sampler = QuerySampler(self.graph_index.of(facts).links)
        for structure in batches.passes(lambda: STRUCTURES):
            sample = sampler.sample(structure, self.method.batch_size, generator)
            negatives = self._negatives(generator)
            is_negative = sampler.non_answers(sample, negatives).to(self.device)
            yield self._loss(sample, negatives, is_negative)

    def _negatives(self, generator: torch.Generator) -> Tensor:
        if self.num_entities <= self.method.negatives:
            return torch.arange(self.num_entities)
        return uniform_entities(self.num_entities, self.method.negatives, generator)

    def _loss(self, sample: Sample, negatives: Tensor, is_negative: Tensor) -> Tensor:
        anchors, answers, others = self._points(sample.anchor, sample.answer, negatives)
        box = Box.at(anchors)
        for role in sample.role.to(self.device):
            box = self.project(box, role)
        box = self.intersect(box) if len(anchors) > 1 else Box(*(part.squeeze(0) for part in box))
        distance = paired_box_distance(box.center, box.offset, answers, self.method.inside)
        right = self.method.margin - distance
        wrong = self._scores(box, others)
        if self.method.loss == "margin":
            share = is_negative / is_negative.sum(1, keepdim=True).clamp(min=1)
            return (softplus(-right) + (share * softplus(wrong)).sum(1)).mean()
        lead = wrong - right[:, None]
        counts = is_negative & (lead > -_NEGLIGIBLE)
        return (lead.clamp(-_NEGLIGIBLE, _LARGEST_LEAD).exp() * counts).sum(1).log1p().mean()

    def _points(self, *ids: Tensor) -> list[Tensor]:
        """These entities' points, with one sparse gradient that has each row once."""
        rows, place = torch.cat([part.flatten() for part in ids]).to(self.device).unique(True, True)
        points = read_rows(self.entity, rows, sparse=True).index_select(0, place)
        parts = points.split([part.numel() for part in ids])
        return [part.view(*shaped.shape, -1) for part, shaped in zip(parts, ids, strict=True)]

    def _scores(self, box: Box, points: Tensor) -> Tensor:
        return self.method.margin - box_distances(
            box.center, box.offset, points, self.method.inside
        )

    def _one_hop(self, queries: Queries) -> Box:
        source, role = source_and_type(queries.to(self.device))
        return self.project(Box.at(self.entity[source]), role)

    def _boxes(self, node: Node) -> list[Box]:
        """A box for each conjunction in the node's disjunctive normal form."""
        match node:
            case Constant(entity):
                return [Box.at(self.entity[entity, None])]
            case Lookup(query=query):
                return [self._one_hop(query)]
            case Hop(source=None):
                raise InputError(
                    f"The method query2box starts every path at an entity, but nothing leads to "
                    f"{node.variable} in {node.atom}. Any other method can answer this."
                )
            case Hop(query=query, source=source, negated=False) if source is not None:
                role = source_and_type(query)[1].to(self.device)
                return [self.project(box, role) for box in self._boxes(source)]
            case Union(parts):
                choices = list(map(self._boxes, parts))
                _check_boxes(sum(map(len, choices)))
                return [box for boxes in choices for box in boxes]
            case Intersection(parts):
                choices = list(map(self._boxes, parts))
                _check_boxes(math.prod(map(len, choices)))
                return [self.intersect(_stacked(boxes)) for boxes in product(*choices)]
        raise InputError(
            "The method query2box can't answer a query with negation (! or !=), because what "
            "lies outside a box is no box. Any other method can."
        )


def _stacked(boxes: tuple[Box, ...]) -> Box:
    return Box(*map(torch.stack, zip(*boxes, strict=True)))


def _check_boxes(count: int) -> None:
    if count > MAX_BOXES:
        raise LimitError(
            f"The method query2box needs a box for each way through the query's |, and takes at "
            f"most {MAX_BOXES}. This query has {count:,} or more."
        )
