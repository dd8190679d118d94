"""HyperMLN's Markov logic network: mined rules, ground over the facts and the hidden facts."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from refactor_kg.explain import Grounding, Part, RuleContribution
from refactor_kg.explain.scored import Reasons
from refactor_kg.explain.via import Via, strongest
from refactor_kg.facts import Fact, FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import Queries, offsets
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic.grounding.conjunctions import NO_LITERAL
from refactor_kg.logic.grounding.network import GroundNetwork, network_of
from refactor_kg.logic.inference.blanket import edge_effects
from refactor_kg.logic.learning.pseudo_likelihood import logits_by_formula
from refactor_kg.logic.learning.soft_world import fit_soft_weights
from refactor_kg.models.rules.rule_holder import RuleHolder
from refactor_kg.rules.closure import BODY, HEAD, RULE, close_once
from refactor_kg.rules.formulas import patterns
from refactor_kg.rules.table import NONE
from refactor_kg.rules.weights import RuleWeights, resize_for
from refactor_kg.training import Run, Scorer

_MOST_RULES, _LEAST_SUPPORT = 500, 3
_LEAST_HIDDEN, _MOST_HIDDEN_SCORES = 10_000, 2 * 10**9  # Each round ranks every hidden fact.
_UNPROPOSED_LOGIT = -6.0  # Of a fact that no rule concludes.
_MOST_GROUNDINGS_SHOWN = 200
_GROUND = ("hidden_relation", "hidden_member", "groundings", "probability", "logit")


class GroundRules(RuleHolder):
    """Scores a fact by its logit given its Markov blanket. Atoms are the facts, then the hidden."""

    hidden_relation: Tensor
    hidden_member: Tensor
    groundings: Tensor  # As in `Closure`
    probability: Tensor  # [atoms]: 1 for the observed, and the embeddings' belief in the hidden
    logit: Tensor  # [atoms]
    bias: Tensor  # [relations]

    def __init__(self, graph: KnowledgeGraph, min_confidence: float) -> None:
        super().__init__(graph)
        self.min_confidence = min_confidence
        for name in _GROUND[:2]:
            self.register_buffer(name, torch.zeros(0, dtype=torch.long))
        self.register_buffer("groundings", torch.zeros(0, 4, dtype=torch.int32))
        for name in _GROUND[3:]:
            self.register_buffer(name, torch.zeros(0))
        self.register_buffer("bias", torch.zeros(len(graph.relations)))

    @property
    def hidden(self) -> FactTable:
        relation = self.hidden_relation.cpu()
        return FactTable(relation, offsets(self.graph.arity[relation]), self.hidden_member.cpu())

    @property
    def num_observed(self) -> int:
        return len(self.logit) - len(self.hidden_relation)

    def adopt(self, mined: RuleWeights, facts: FactTable) -> Ids:
        """Ground the surest rules whose bodies bind all their heads' slots. Returns which."""
        confidence = mined.pooled_confidence.cpu()
        usable = (confidence >= self.min_confidence) & (mined.support.cpu() >= _LEAST_SUPPORT)
        usable &= torch.from_numpy(self.writer.is_closed(mined.rows))
        order = confidence.argsort(descending=True, stable=True)
        chosen = order[usable[order]][:_MOST_RULES].numpy()
        self.weights = copy.deepcopy(mined)
        self.weights.keep(chosen)
        return chosen[self._ground(facts)]

    def observe(self, facts: FactTable) -> None:
        if len(facts) != self.num_observed:
            self._ground(facts)
        super().observe(facts)

    def believe(self, hidden_probability: Tensor, learn_weights: bool) -> None:
        """With these probabilities fixed: take the M-step if asked, and find each atom's logit."""
        self.probability[self.num_observed :] = hidden_probability
        probability, rules = self.probability.cpu().double().numpy(), self.weights
        gain = logits_by_formula(self._network(), probability)
        relation = self._atoms[0].relation
        if learn_weights and len(self.groundings):
            # Hidden facts are atoms only because a rule concludes them, so facts must meet the
            # same condition. Otherwise having no reason would be the best sign of being true.
            concluded = self.groundings[:, HEAD].unique().cpu().numpy()
            weight, bias = fit_soft_weights(
                gain[concluded],
                probability[concluded],
                relation.numpy()[concluded],
                len(self.bias),
                l2=1.0,
            )
            rules.weight[:], self.bias[:] = torch.from_numpy(weight), torch.from_numpy(bias)
        self.logit[:] = torch.from_numpy(gain @ rules.weight.cpu().double().numpy())
        self.logit += self.bias[relation]

    def forward(self, queries: Queries) -> Tensor:
        query, entity, atom = self._candidates(queries)
        scores = self.logit.new_zeros(len(queries), self.num_entities)
        return scores.index_put_((query, entity), self.logit[atom] - _UNPROPOSED_LOGIT)

    def explain(self, query: Queries, hidden: int, via: Via | None = None) -> Reasons:
        query = query.to(self.device)
        scores, (_, entity, atoms) = self(query)[0].cpu(), self._candidates(query)
        if not len(atom := atoms[entity == query.answer]):
            return Reasons(scores)
        touching = (self.groundings[:, HEAD:] == atom.item()).any(1).nonzero().flatten().cpu()
        groundings, probability = self.groundings.cpu()[touching].long(), self.probability.cpu()
        effect = edge_effects(self._network(touching), int(atom), probability.double().numpy())
        contribution = torch.from_numpy(effect) * self.weights.weight.cpu()[groundings[:, RULE]]
        is_via = None
        if via is not None:
            others = groundings[:, HEAD:]
            is_via = via.mask(self.graph, self._atoms[0])[others]
            is_via = (is_via & (others != NONE) & (others != atom.item())).any(1)
        shown = strongest(contribution.abs(), _MOST_GROUNDINGS_SHOWN, is_via)
        shown = shown[contribution[shown] != 0]
        cited = groundings[shown, HEAD:].unique()
        cited = cited[(cited != NONE) & (cited != atom.item())]
        names = self.graph.with_table(self._atoms[0][cited]).facts()
        name_of = dict(zip(cited.tolist(), names, strict=True))
        rules = [
            self._reason(rule, groundings, contribution, shown, name_of)
            for rule in groundings[contribution != 0, RULE].unique().tolist()
        ]
        prior = float(self.bias[query.relation]) - _UNPROPOSED_LOGIT
        inferred = {name_of[a]: float(probability[a]) for a in name_of if a >= self.num_observed}
        return Reasons(scores, rules, [Part("concluded by a rule", prior)], (), inferred)

    def rebind(self, source: Scorer, run: Run) -> None:
        """From a scorer over the same facts, with perhaps fewer entities."""
        self.load_state_dict(source.state_dict())

    def _reason(
        self,
        rule: int,
        groundings: Tensor,
        contribution: Tensor,
        shown: Tensor,
        name_of: dict[int, Fact],
    ) -> RuleContribution:
        is_own = groundings[:, RULE] == rule
        listed = [
            Grounding(
                tuple(name_of[a] for a in groundings[row, HEAD:].roll(-1).tolist() if a in name_of),
                float(contribution[row]),
            )
            for row in shown[is_own[shown]].tolist()
        ]
        (formula,) = self.writer.formulas(self.weights.rows[[rule]])
        weight = float(self.weights.weight[rule])
        return RuleContribution(formula, weight, float(contribution[is_own].sum()), listed)

    def _ground(self, facts: FactTable) -> list[int]:
        """Rules that don't fit are dropped, and the others start at the odds of their record."""
        rules = [patterns(rule, self.graph) for rule in self.writer.formulas(self.weights.rows)]
        most = min(max(len(facts), _LEAST_HIDDEN), _MOST_HIDDEN_SCORES // self.num_entities)
        closure = close_once(facts, [rule for rule in rules if rule], most)
        self.weights.keep(np.array(closure.rules, np.int64))
        self.bias[:] = torch.tensor(self.min_confidence).logit()
        self.weights.weight = self.weights.pooled_confidence.logit() - self.bias[0]
        hidden, atoms = closure.hidden, len(facts) + len(closure.hidden)
        ground = hidden.relation, hidden.member, closure.groundings.int()
        for name, tensor in zip(_GROUND, (*ground, *torch.ones(2, atoms)), strict=True):
            setattr(self, name, tensor.to(self.bias.device, copy=True))
        self.graph_index = self.graph_index.of(facts)
        self.__dict__.pop("_atoms", None)
        return closure.rules

    def _network(self, rows: Tensor | slice = slice(None)) -> GroundNetwork:
        """A hyperedge violates each of these groundings: its head is false, and its body true."""
        groundings = self.groundings.cpu()[rows].long()
        atoms = groundings[:, HEAD:]
        is_body = torch.arange(HEAD, HEAD + atoms.size(1)) >= BODY
        literals = (2 * atoms + is_body).masked_fill(atoms == NONE, NO_LITERAL)
        edges = FactTable.from_rows(groundings[:, RULE], literals)
        weight = self.weights.weight.detach().cpu().double().numpy()
        return network_of(edges, np.ones(len(edges)), weight, np.arange(len(self.logit)))

    @cached_property
    def _atoms(self) -> tuple[FactTable, AnswerIndex, Tensor]:
        """All atoms; an index of those that a rule concludes; and their ids in its order."""
        atoms = FactTable.cat([self.graph_index.facts, self.hidden])
        concluded = self.groundings[:, HEAD].unique().long().cpu()
        index = AnswerIndex(atoms[concluded])
        return atoms, index, concluded[index.places(atoms[concluded]).argsort()]

    def _candidates(self, queries: Queries) -> tuple[Tensor, Tensor, Tensor]:
        """(query, entity, atom) for each answer that a rule concludes."""
        _, index, atom_at = self._atoms
        query, entity = index.answers(queries)
        place = index.places(queries[query].answered_by(entity))
        return query, entity, atom_at.to(place.device)[place]

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        resize_for(self, state_dict, prefix, _GROUND)
        super()._load_from_state_dict(state_dict, prefix, *others)
