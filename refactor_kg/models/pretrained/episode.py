"""Some facts, counted, and others to predict from them: what pretraining and adapting learn on."""

from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.pretrained.config import CountingConfig
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.feature_match import FeatureMatch
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.models.pretrained.network import PretrainedNetwork
from refactor_kg.ops.distributed import ALONE, Shard
from refactor_kg.training.negative_sampling import Negatives, Proposals, filtered_loss

_PROPOSED_NEGATIVES = 32  # Per query, on a large graph.


class Episode(NamedTuple):
    """The counts never see the hidden facts, exactly as at prediction time, so nothing leaks."""

    counts: Counts
    hidden: FactTable
    known: AnswerIndex  # Both kinds of fact

    @classmethod
    def of(
        cls,
        whole: GraphIndex,
        is_hidden: Tensor,
        config: CountingConfig,
        shard: Shard = ALONE,
        target: tuple[int, ...] = (),
    ) -> Episode:
        counts = Counts.of(whole.of(whole.facts[~is_hidden]), config, shard, target=target)
        return cls(counts, whole.facts[is_hidden], whole.known)

    def draw(self, size: int, generator: torch.Generator) -> Queries:
        """Up to `size` different queries about the hidden facts."""
        return self.hidden.queries(
            torch.randperm(len(self.hidden.member), generator=generator)[:size]
        )

    def loss(
        self,
        network: PretrainedNetwork,
        queries: Queries,
        sampling: torch.Generator | None = None,
        features: FeatureMatch | None = None,
    ) -> Tensor:
        """The mean cross-entropy: over all entities or, with `sampling`, over some."""
        if sampling is None:
            scores = network(self.counts, queries)
            scores = scores if features is None else scores + features(queries)
            return filtered_loss(scores, queries, self.known)
        inputs, graph_index = Inputs.of(self.counts, queries), self.counts.graph_index
        terms, candidates = network.terms(inputs, whole=False), inputs.candidates
        proposals = Proposals(candidates.query, candidates.entity, terms.proposals.score)
        joined = inputs.joined._replace(score=terms.joined.score)
        negatives = Negatives.of(queries, graph_index, proposals, _PROPOSED_NEGATIVES, sampling)
        scores = network.profile_scores(inputs, negatives.entity)
        scores = scores if features is None else scores + features(queries, negatives.entity)
        scores = negatives.add(negatives.add(scores, proposals), joined)
        return negatives.loss(scores, queries, self.known)
