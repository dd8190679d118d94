"""Scoring again without some facts, and paths that the graph states twice."""

import pytest
import torch

import refactor_kg as rk
from refactor_kg.explain import Explanation, Grounding, Part
from refactor_kg.explain.breakdown import Rank
from refactor_kg.explain.scored import Reasons
from refactor_kg.tasks.link_prediction.decisive_facts import decisive_first


@pytest.mark.parametrize("end", ["answer", "elsewhere"])
def test_facts_that_support_the_rival_too_give_way(end):
    shared = [rk.Fact("r", "start", f"s{n}") for n in range(6)]
    own = [rk.Fact("r", f"o{n}", end) for n in range(5)]
    loss = torch.tensor([[2.0, 2.0]] * 6 + [[0.3, 0.0]] * 5)  # [facts, (answer, rival)]
    facts = [*shared, *own]
    cited = [Grounding((fact,), float(row[0])) for fact, row in zip(facts, loss, strict=True)]
    rank = Rank(1, 2, rk.Fact("t", "start", None))
    why = Explanation(rk.Fact("t", "start", "answer"), 0.5, [], [Part("p", 13.5, cited)], rank=rank)
    ablation = 1.0, lambda ids: lambda deleted: -loss[ids[deleted]].sum(0)
    reasons = Reasons(torch.tensor([13.5, 12.5]), ablations=[ablation])

    def ids(some):
        return torch.tensor(list(map(facts.index, some)))

    assert why.facts == facts
    assert decisive_first(why, reasons, 0, torch.tensor([False, True]), ids) == [*own, *shared]


def test_a_path_that_is_stored_both_ways_is_listed_once():
    facts = []
    for n in range(30):
        facts += [(f"p{n}", "parent_of", f"c{n}"), (f"c{n}", "child_of", f"p{n}")]
        facts += [(f"p{n}", "lives_in", f"t{n}"), *[(f"c{n}", "born_in", f"t{n}")] * (n > 0)]
    model = rk.LinkPredictor().fit(facts, adapt=False)
    why = model.explain("born_in(c0, t0)")
    (path,) = why.paths
    assert path.text == "c0 <-parent_of- p0 -lives_in-> t0"
    forms = [g for term in [*why.rules, *why.parts] for g in term.groundings if len(g.facts) == 2]
    assert len({frozenset(form.facts) for form in forms}) == 2
    assert path.contribution == pytest.approx(sum(form.contribution for form in forms))
    (other,) = model.explain("born_in(c0, t0)", via="child_of").paths
    assert other.text == "c0 -child_of-> p0 -lives_in-> t0"
