"""Inference and explanations on a graph from `ground`, which the user may have changed."""

import math
import pickle

import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.utils import scatter

import refactor_kg as rk
from refactor_kg.errors import ContradictionError, InputError, NotFittedError, UnknownNameError
from refactor_kg.nn import MeanFieldConv

HEAD = "Next(t, t)\nOn(t)\n"
MLN = rk.MarkovLogicNetwork.parse(f"{HEAD}0.7 Next(x, y) ^ On(x) => On(y)\n-0.3 On(x)")
EVIDENCE = ["Next(A, B)", "Next(B, C)", "Next(C, D)", "On(A)"]


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def chances(mln, data, **options):
    return mln.infer(data, **options).probability.tolist()


@pytest.fixture
def data():
    return MLN.ground(EVIDENCE, "On")


@pytest.mark.parametrize("method", ["exact", "gibbs", "mcsat", "mean_field"])
def test_an_unchanged_graph_gives_what_its_evidence_gives(tmp_path, method):
    (path := tmp_path / "a.db").write_text("\n".join([*EVIDENCE, "0.8 On(C)"]))
    data, options = MLN.ground(path, "On"), {"method": method, "sweeps": 512}
    assert data.prior.dtype == data.formula_weight.dtype == torch.float32
    expected = MLN.explain("On(C)", path, **options).to_dict()
    for same in (data, data.clone(), pickle.loads(pickle.dumps(data))):
        assert MLN.infer(same, **options).equals(MLN.infer(path, "On", **options))
        assert MLN.explain("On(C)", same, **options).to_dict() == expected


def test_logits_with_gradients_serve_as_the_prior(data):
    logits = torch.tensor([1.0, -2.0, 0.5], requires_grad=True)
    data.prior = 2 * logits
    conv = MeanFieldConv.from_data(data, iterations=40)
    out = conv(data.prior, data.hyperedge_index, data.hyperedge_type, data.hyperedge_weight)
    assert chances(MLN, data, method="mean_field") == pytest.approx(out.sigmoid().tolist(), 1e-4)
    assert [(p.name, p.contribution) for p in MLN.explain("On(C)", data).parts] == [("prior", -4)]
    assert MLN.most_probable(data).is_true.tolist() == [True, False, True]
    assert torch.autograd.grad(out[2], logits)[0].all()


@pytest.mark.parametrize("method", ["exact", "gibbs", "mcsat"])
def test_a_huge_logit_acts_as_evidence(data, method):
    data.prior[data.atoms.index("On(C)")] = torch.finfo().min
    expected = [sigmoid(-0.3), 0, sigmoid(-0.3)]
    assert chances(MLN, data, method=method) == pytest.approx(expected, abs=0.03)


def test_a_hard_formula_is_masked_grounding_by_grounding():
    mln = rk.MarkovLogicNetwork.parse(f"{HEAD}Next(x, y) => (On(x) <=> !On(y)).\n1 On(A)")
    data = mln.ground(["Next(A, B)", "Next(B, C)", "Next(C, A)"], "On")
    with pytest.raises(ContradictionError, match=r"Next\(C, A\) =>"):
        mln.infer(data)
    texts = [str(*data.ground_formulas(edge)) for edge in range(data.num_edges)]
    kept = torch.tensor(["Next(C, A)" not in text for text in texts])
    dropped = data.edge_subgraph(kept)
    data.hyperedge_weight *= kept
    for masked in (data, dropped):
        assert chances(mln, masked) == pytest.approx([sigmoid(1), sigmoid(-1), sigmoid(1)])
        assert rk.Fact("Next", "C", "A") not in mln.explain("On(A)", masked).probabilities


def test_dropping_hyperedges_keeps_tensors_that_have_their_length():
    data = MLN.ground(["Next(A, A)", "Next(B, B)"], "On")
    assert data.num_edges == len(data.prior) == len(data.formula_weight)
    assert chances(MLN, data.edge_subgraph(torch.tensor([0]))) == pytest.approx(
        [sigmoid(-0.3), 0.5]
    )


def test_copies_of_a_hyperedge_add_up_in_any_order_of_columns(data):
    twice = data.edge_subgraph(torch.arange(data.num_edges).repeat(2))
    twice.hyperedge_index = twice.hyperedge_index.flip(1).int()
    data.formula_weight = 2 * data.formula_weight
    assert chances(MLN, twice, method="mcsat") == pytest.approx(chances(MLN, data), abs=0.02)
    assert MLN.explain("On(C)", twice).score == pytest.approx(MLN.explain("On(C)", data).score)


def test_groundings_share_their_hyperedge_s_weight():
    mln = rk.MarkovLogicNetwork.parse(f"{HEAD}1 Next(x, y) => On(y)")
    data = mln.ground(["Next(A, C)", "Next(B, C)"], "On")
    assert (data.hyperedge_weight.tolist(), len(data.ground_formulas(0))) == ([2], 2)
    data.hyperedge_weight[0] = 0.5
    assert list(mln.explain("On(C)", data).influence.values()) == [0.25, 0.25]


def test_gnn_explainer_finds_the_grounding_that_matters():
    torch.manual_seed(0)
    mln = rk.MarkovLogicNetwork.parse(f"{HEAD}4 Next(x, y) ^ On(x) => On(y)")
    data = mln.ground(["Next(A, C)", "Next(B, C)", "Next(D, E)"], "On")
    data.prior = torch.full((5,), -3.0).index_fill(0, torch.tensor(data.atoms.index("On(A)")), 5)
    config = {"mode": "binary_classification", "task_level": "node", "return_type": "raw"}
    conv, algorithm = MeanFieldConv.from_data(data, iterations=2), GNNExplainer(20, lr=0.2)
    explanation = Explainer(conv, algorithm, "model", config, edge_mask_type="object")(
        data.prior[:, None],
        data.hyperedge_index,
        index=data.atoms.index("On(C)"),
        hyperedge_type=data.hyperedge_type,
        hyperedge_weight=data.hyperedge_weight,
        block_index=data.block_index,
    )
    mask = scatter(explanation.edge_mask, data.hyperedge_index[1], reduce="mean")
    assert str(*data.ground_formulas(mask.argmax())) == "Next(A, C) & On(A) => On(C)"
    data.hyperedge_weight *= mask > 0.5
    assert rk.Fact("Next", "B", "C") not in mln.explain("On(C)", data).probabilities


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("prior", lambda x: x.repeat(2), r"each atom: the shape \[3\], not \[6\]"),
        ("prior", lambda x: x[:, None], r"not \[3, 1\]"),
        ("prior", lambda x: x / 0, r"prior\[0\] is nan"),
        ("prior", lambda x: x - math.inf, "is -inf"),
        ("prior", lambda x: None, "prior must be a tensor"),
        ("hyperedge_weight", lambda x: x[1:], "each hyperedge"),
        ("hyperedge_weight", lambda x: -x, "from 0"),
        ("hyperedge_weight", lambda x: x / 0, "is inf"),
        ("formula_weight", lambda x: x[:1], "each formula"),
        ("formula_weight", lambda x: x / 0, r"formula_weight\[1\] is -inf"),
        ("block_index", lambda x: x * 0, "block_index was changed"),
        ("hyperedge_type", lambda x: x + 1, "type 2 is out of range"),
        ("hyperedge_index", lambda x: x - 1, "node -1 is out of range"),
        ("hyperedge_index", lambda x: x.float(), "int32 or int64"),
        ("hyperedge_index", lambda x: x[:, 1:], "Hyperedge 0 has no column"),
        ("hyperedge_index", lambda x: x.repeat(1, 2), "two nodes of one atom"),
        ("num_nodes", lambda x: x - 2, "must stay as ground gave them"),
        ("atoms", list, "must stay as ground gave them"),
    ],
)
def test_bad_changes_are_refused(data, name, change, message):
    setattr(data, name, change(data[name]))
    for use in (MLN.infer, MLN.most_probable, lambda data: MLN.explain("On(B)", data)):
        with pytest.raises(InputError, match=message):
            use(data)


def test_a_graph_in_the_wrong_place_is_refused(data):
    batch = Batch.from_data_list([MLN.ground(["Next(A, B)"], "On"), data])
    for call, message in [
        (lambda: MLN.infer(batch), "not a Batch"),
        (lambda: MLN.infer(data, "Next"), "another query"),
        (lambda: MLN.infer(EVIDENCE), "query must name"),
        (lambda: MLN.ground(data, "On"), "not a ground network"),
        (lambda: rk.MarkovLogicNetwork.parse(HEAD).fit(data), "not a ground network"),
        (lambda: MLN.explain("On(A)", data), "pass the evidence"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert MLN.infer(batch.to_data_list()[1]).equals(MLN.infer(data, "On"))
    for fact in ("On(A)", "On(Z)", "On(B, C)", "Off(B)"):
        with pytest.raises(UnknownNameError, match="no atom"):
            data.atoms.index(fact)


def test_weights_come_from_the_graph():
    mln = rk.MarkovLogicNetwork.parse(f"{HEAD}On(x)")
    data = mln.ground(["Next(A, A)"], "On")
    with pytest.raises(NotFittedError):
        mln.infer(data)
    data.formula_weight = torch.nn.Parameter(torch.tensor([2.0]))
    assert chances(mln, data) == pytest.approx([sigmoid(2)])
    with pytest.raises(InputError, match="from before fit"):
        mln.fit(["On(A)"]).infer(data)


def test_a_graph_s_labels_are_shown_and_taken():
    graph = rk.KnowledgeGraph.from_facts(EVIDENCE)
    assert "fact_label" not in MLN.infer(graph, "On")
    graph = graph.with_labels({"A": "mains", "B": "lamp"})
    data = MLN.ground(graph, "On")
    assert data.atoms[data.atoms.index("On(lamp)")] == rk.Fact("On", "B")
    for evidence in (graph, data):
        assert MLN.infer(evidence, "On").fact_label.tolist() == ["On(lamp)", "On(C)", "On(D)"]
        why = MLN.explain("On(lamp)", evidence)
        assert why.fact == rk.Fact("On", "B") and "On(mains)" in str(why)
