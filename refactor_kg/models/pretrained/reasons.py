"""The pretrained network's score of one answer, term by term."""

from functools import partial

import numpy as np
import torch

from refactor_kg.explain import Grounding, Part, RuleContribution
from refactor_kg.explain.scored import Reasons
from refactor_kg.explain.via import Via
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.attribution import as_paths, gate_levels
from refactor_kg.models.pretrained.ablation import Ablation
from refactor_kg.models.pretrained.counted_rules import CountedRules
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.models.pretrained.network import PretrainedNetwork, ScoreTerms
from refactor_kg.models.rules.reasons import FiredRules, rule_reasons
from refactor_kg.rules.formulas import RuleWriter
from refactor_kg.rules.weights import RuleWeights
from refactor_kg.training.negative_sampling import Proposals


def network_reasons(
    network: PretrainedNetwork,
    counts: Counts,
    writer: RuleWriter,
    query: Queries,
    hidden: int,
    via: Via | None,
) -> Reasons:
    terms, answer = network.terms(Inputs.of(counts, query, hidden)), int(query.answer)
    parts = [Part("network: entities' profiles", float(terms.profiles[0, answer]), is_prior=True)]
    if (terms.paths.entity == answer).any():
        paths = _paths(network, counts, writer.graph, query, hidden, via)
        parts.insert(0, Part("network: paths", _of_answer(terms.paths, answer), paths))
    if joined := _of_answer(terms.joined, answer):
        parts.append(Part("another fact joins them already", joined))
    rules = _rules(network, terms, writer, query.to("cpu"), via)
    ablation = 1.0, partial(Ablation, network, counts, query)
    return Reasons(terms.total()[0].cpu(), rules, parts, ablations=[ablation])


@torch.no_grad()
def weighed(network: PretrainedNetwork, rules: CountedRules, chosen: Ids) -> RuleWeights:
    """These rules with their records. A rule's weight is its vote for a candidate that it alone
    proposes, by one grounding, in the direction where that is greater."""
    uses = (2 * chosen[:, None] + np.arange(2)).ravel()
    features = torch.from_numpy(rules.features(uses)).to(network.lin_state.weight)
    weight = network.voter.lone_votes(features).view(-1, 2).amax(1).cpu()
    return RuleWeights.of(*rules.records(chosen), weight)


def _of_answer(proposals: Proposals, answer: int) -> float:
    return float(proposals.score[proposals.entity == answer].sum())


def _paths(
    network: PretrainedNetwork,
    counts: Counts,
    graph: KnowledgeGraph,
    query: Queries,
    hidden: int,
    via: Via | None,
) -> list[Grounding]:
    """By integrated gradients, with a copy of the query for each level of the gates."""
    level, width = (values.to(query.rows.device) for values in gate_levels())
    inputs = Inputs.of(counts, query[torch.zeros(len(level), dtype=torch.long)], hidden)
    frontier = inputs.frontier
    copy = frontier.query[frontier.graph.slots[frontier.graph.ptr[:-1], 0]]
    with torch.enable_grad():
        gate = level[copy].requires_grad_()
        paths = network.terms(inputs, gate, whole=False).paths
        (gradient,) = torch.autograd.grad(paths.score[paths.entity == query.answer].sum(), gate)
    return as_paths(graph, query, inputs.fact, gradient * width[copy], via)


def _rules(
    network: PretrainedNetwork,
    terms: ScoreTerms,
    writer: RuleWriter,
    query: Queries,
    via: Via | None,
) -> list[RuleContribution]:
    (firings, parts), rules = terms.firings(), terms.inputs.counts.rules
    is_own = firings.entity == int(query.answer)
    chosen, of_firing = np.unique(firings.use[is_own] >> 1, return_inverse=True)
    contribution = np.bincount(of_firing, parts.cpu().numpy()[is_own], len(chosen))
    table = weighed(network, rules, chosen)
    record = (counts.numpy() for counts in table.best_record)
    fired = FiredRules(table.rows, table.weight.numpy(), contribution, *record)
    return rule_reasons(rules.graph, writer, fired, query, terms.inputs.hidden, via)
