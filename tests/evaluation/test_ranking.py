import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.evaluation import ranking
from refactor_kg.evaluation.ranking import rank_answers
from refactor_kg.evaluation.split import Split
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex

ENTITIES = 7
triples = st.lists(st.tuples(*[st.integers(0, ENTITIES - 1)] * 2), min_size=1, max_size=25)


class Lookup:
    device, queries_at_once = torch.device("cpu"), 100

    def __init__(self, scores):
        self.table, self.num_entities = scores, scores.size(-1)

    def __call__(self, queries):
        return self.table[queries.position, queries.rows.amax(1)]


def table(pairs):
    return FactTable.from_rows(torch.zeros(len(pairs), dtype=torch.long), torch.tensor(pairs))


@given(triples, triples, st.integers(0, 99))
def test_ranks_match_counting_by_hand(monkeypatch, test, others, seed):
    monkeypatch.setattr(ranking, "BLOCK_SCORES", 1)
    torch.manual_seed(seed)
    levels = torch.tensor([-math.inf, 0, 1, 2, math.inf])
    scores, expected = levels[torch.randint(5, (2, ENTITIES, ENTITIES))], []
    for pair in test:
        for slot in (0, 1):
            row = scores[slot, pair[1 - slot]]
            facts = [
                (entity, pair[1]) if slot == 0 else (pair[0], entity) for entity in range(ENTITIES)
            ]
            competitors = row[[fact not in test + others for fact in facts]]
            expected.append(
                1
                + (competitors > row[pair[slot]]).sum()
                + (competitors == row[pair[slot]]).sum() / 2
            )
    arguments = Lookup(scores), table(test).queries(), AnswerIndex(table(test + others))
    assert rank_answers(*arguments).tolist() == expected
    assert rank_answers(*arguments, negatives=ENTITIES).tolist() == expected


def test_sampled_negatives_beat_the_answer_in_proportion():
    scorer = Lookup(torch.arange(101.0).expand(2, 101, 101))
    facts = table([(75, 75)] * 2000)  # A quarter of the other entities score higher.
    ranks = rank_answers(scorer, facts.queries(), AnswerIndex(facts), negatives=20)
    assert ranks.mean() == pytest.approx(1 + 20 / 4, abs=0.15)


def test_nan_scores_are_an_error():
    scores, facts = torch.zeros(2, 3, 3), table([(0, 1)])
    scores[:, :, 2] = math.nan
    with pytest.raises(rk.RefactorKGError, match="NaN"):
        rank_answers(Lookup(scores), facts.queries(), AnswerIndex(facts))


@pytest.mark.parametrize(("last_id", "count"), [(3000, 2000), (399_999, 500), (10**7, 200)])
def test_validation_samples_fewer_queries_among_very_many_entities(last_id, count):
    rows = torch.stack([torch.arange(1500), torch.full((1500,), last_id)], 1)
    facts = FactTable.from_rows(torch.zeros(1500, dtype=torch.long), rows)
    assert len(Split(facts, facts, facts).validation(torch.Generator())[0]) == count
