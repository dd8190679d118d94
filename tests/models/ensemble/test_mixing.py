import torch
from torch.nn.functional import one_hot

import refactor_kg as rk
from refactor_kg.evaluation.split import Split
from refactor_kg.models.ensemble.mixing import fit_mix

PAIRS = rk.KnowledgeGraph.from_facts([(2 * i, "r", 2 * i + 1) for i in range(100)]).table


class Duel:
    """Gives the answer and one rival these scores, and every other entity 0."""

    device, queries_at_once, num_entities = torch.device("cpu"), 10**6, 200

    def __init__(self, answer, rival):
        self.answer, self.rival = answer, rival

    def __call__(self, queries):
        answer = queries.rows.amax(1) ^ 1
        rival = (answer + 2) % 200
        return self.answer * one_hot(answer, 200) + self.rival * one_hot(rival, 200)


def mix_of(*parts):
    split = Split(PAIRS[torch.arange(0)], PAIRS, PAIRS)
    ((weights, mrr, _),) = fit_mix(list(parts), split, torch.ones(2), 0, [2])
    return weights, mrr


def test_a_part_keeps_a_weight_too_small_to_overturn_narrow_leads():
    weights, mrr = mix_of(Duel(10.0, 9.9999), Duel(0.0, 0.01))
    assert weights[1] > 0 and mrr == 1


def test_a_part_that_breaks_every_tie_wrongly_gets_no_weight():
    weights, mrr = mix_of(Duel(10.0, 10.0), Duel(0.0, 0.01))
    assert weights[1] == 0 and mrr > 0.6
