import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize
from torch.testing import assert_close
from torch_geometric.nn import kge

from refactor_kg import nn
from refactor_kg.nn.axioms.neighbourhoods import Neighbourhoods
from refactor_kg.nn.axioms.neuran import AXIOMS
from refactor_kg.nn.kge.candidates import score_all
from refactor_kg.ops.dense.distance import l1_distances

NODES, RELATIONS, CHANNELS = 5, 3, 6
EVERY_FACT = torch.cartesian_prod(*map(torch.arange, (NODES, RELATIONS, NODES))).t()
EMBEDDINGS = st.sampled_from([nn.TransE, nn.TransH, kge.TransE, kge.DistMult, kge.RotatE])
node = st.integers(0, NODES - 1)
FACTS = st.lists(st.tuples(node, st.integers(0, RELATIONS - 1), node), unique=True, max_size=12)


def observing(facts, embedding=nn.TransE, **options):
    torch.manual_seed(0)
    model = nn.NeuRAN(embedding(NODES, RELATIONS, CHANNELS), 4, weight=0.3, **options).double()
    columns = torch.tensor(facts, dtype=torch.long).view(-1, 3).t()
    model.observe(columns[::2], columns[1])
    return model


def by_the_formulas(model, facts, fact):
    h, r, t = map(torch.tensor, fact)
    x, r_m = model.kge.node_emb.weight, model.kge.rel_emb.weight[r]
    x = normalize(x) if isinstance(model.kge, nn.TransE) else x
    r_s, r_o = model.expected[:, r]

    def typed(end):
        around = sorted({f[1] for f in facts if f != fact and f[2 * end] == fact[2 * end]})
        expected = model.expected[end, around]
        attention = (expected @ model.expected[end, r]).softmax(0)
        return (model.type_emb.weight[fact[2 * end]] @ (attention @ expected)).sigmoid()

    w_loop, w_reverse = (model.axioms[name].lin.weight[0] for name in AXIOMS[3:])
    loop = (w_loop @ torch.cat([r_m, (r_s - r_o).abs()])).sigmoid() * (r_s @ r_o).sigmoid()
    energy, reverse = (-model.kge(a[None], r[None], b[None])[0] for a, b in ((h, t), (t, h)))
    p = {
        "domain": typed(0),
        "range": typed(1),
        "disjoint": (r_m @ (x[t] - x[h])).sigmoid(),
        "irreflexive": loop if h == t else torch.ones_like(loop),
        "asymmetric": (w_reverse @ r_m).sigmoid() * (r_s @ r_o).sigmoid() * reverse.sigmoid(),
    }
    return {"energy": energy + 0.3 * sum(1 - value for value in p.values()), **p}


@given(FACTS, EMBEDDINGS)
def test_each_axiom_follows_its_formula_without_the_fact_itself(facts, embedding):
    model, asked = observing(facts, embedding), [*facts[:3], (0, 1, 0), (1, 2, 3)]
    terms = model.terms(*torch.tensor(asked).t(), torch.tensor([fact in facts for fact in asked]))
    for index, fact in enumerate(asked):
        found = {name: values[index] for name, values in terms.items()}
        assert_close(found, by_the_formulas(model, facts, fact))


@given(FACTS, EMBEDDINGS, st.sets(st.sampled_from(AXIOMS)))
def test_all_candidates_score_as_they_do_one_by_one(facts, embedding, axioms):
    model = observing(facts, embedding, axioms=axioms)
    assert set(model.terms(*EVERY_FACT)) == {"energy", *axioms}
    cube = model(*EVERY_FACT).view(NODES, RELATIONS, NODES)
    given, relation, asks_tail = torch.cartesian_prod(*map(torch.arange, (NODES, RELATIONS, 2))).t()
    expected = torch.stack([cube.permute(2, 1, 0), cube], 2).flatten(0, 2)
    assert_close(score_all(model, given, relation, asks_tail == 1), expected)


def test_translations_follow_their_formulas():
    h, r, t = EVERY_FACT
    for model in (nn.TransE(NODES, RELATIONS, CHANNELS), nn.TransH(NODES, RELATIONS, CHANNELS)):
        head, tail = normalize(model.node_emb.weight)[torch.stack([h, t])]
        if isinstance(model, nn.TransH):
            normal = normalize(model.normal_emb.weight)[r]
            head, tail = (x - (x * normal).sum(1, keepdim=True) * normal for x in (head, tail))
        distance = (head + model.rel_emb.weight[r] - tail).norm(p=1, dim=1)
        assert_close(model(h, r, t), -7 / CHANNELS**0.5 * distance)
        assert model.loss(h, r, t) > 0


@given(st.integers(0, 5), st.integers(0, 70), st.integers(1, 40))
def test_l1_distances_are_torchs(queries, keys, channels):
    query, key = torch.randn(queries, channels), torch.randn(keys, channels)
    assert_close(l1_distances(query, key), torch.cdist(query, key, p=1))


def test_a_neighbourhood_keeps_the_most_frequent_relations():
    around = Neighbourhoods(torch.tensor([1] * 6), torch.tensor([0, 1, 1, 2, 2, 2]), 3, most=2)
    assert around.edge_index.tolist() == [[2, 1], [1, 1]]


def test_every_weight_learns_and_resets():
    model = observing([(0, 0, 1), (0, 1, 2), (3, 2, 1)], nn.TransH)
    model(*EVERY_FACT).sum().backward()
    before = [weight.clone() for weight in model.parameters()]
    model.reset_parameters()
    for weight, old in zip(model.parameters(), before, strict=True):
        assert weight.grad.isfinite().all() and weight.grad.any()
        assert not torch.equal(weight, old)
    assert model(*EVERY_FACT[:, :0]).shape == (0,)


def test_an_unknown_axiom_is_refused():
    with pytest.raises(ValueError, match="transitive"):
        observing([], axioms=["transitive"])


@given(st.integers(0, 5), st.integers(0, 70), st.integers(1, 40))
def test_l1_distances_project_the_keys_for_each_query(queries, keys, channels):
    query, key = torch.randn(queries, channels), torch.randn(keys, channels)
    normal = normalize(torch.randn(queries, channels))
    projected = key - (normal @ key.t())[:, :, None] * normal[:, None]
    expected = (query[:, None] - projected).abs().sum(2)
    assert_close(l1_distances(query, key, normal), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("fact", [(NODES, 0, 0), (0, RELATIONS, 1), (1, -1, 2)])
def test_an_observed_id_out_of_range_is_refused(fact):
    with pytest.raises(IndexError, match="out of range"):
        observing([(0, 1, 1), fact])
