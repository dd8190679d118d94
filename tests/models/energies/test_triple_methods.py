import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import kge

import refactor_kg as rk
from refactor_kg.models import NeuRAN, PyG, TransE
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.energies.triple_scorer import triples
from refactor_kg.nn.axioms.neuran import AXIOMS
from refactor_kg.training import ResumableBatches
from refactor_kg.training.negative_sampling import with_corruptions

GRAPH, HIDDEN = rk.datasets.generate_world(40).graph.split(0.1, seed=0)


class Squared(kge.TransE):
    def forward(self, *fact):
        return -super().forward(*fact).square()


def built(method, graph=GRAPH):
    return Recipe.resolve(method, graph, 0).build(graph)


def new_batches():
    return ResumableBatches(torch.Generator().manual_seed(0))


def pairs_of(scorer):
    batches, self_loops = new_batches(), scorer.method.self_loops
    batch = next(scorer.triple_batches(GRAPH.table, batches))
    return batch, with_corruptions(batch, scorer.graph_index, self_loops, batches.generator)


@pytest.mark.parametrize("model", ["ComplEx", "RotatE"])
def test_complex_vectors_have_their_imaginary_parts(model):
    scorer = built(PyG(model, channels=4))
    real, imaginary = scorer.module.node_emb.weight, scorer.module.node_emb_im.weight
    assert_close(scorer.entity_vectors(), torch.cat([real, imaginary], 1).detach())


def test_corruptions_change_one_end_and_are_never_facts():
    _, pairs = pairs_of(built(TransE(self_loops=0.3)))
    true, false = pairs.unbind(1)
    facts = set(map(tuple, triples(GRAPH.table).t().tolist()))
    assert not facts & set(map(tuple, false.t().tolist()))
    assert ((true != false).sum(0) == 1).all() and torch.equal(true[1], false[1])
    assert 0.15 < (false[0] == false[2]).float().mean() < 0.45


@pytest.mark.parametrize("method", [TransE(margin=0.5), NeuRAN(margin=0.5, weight=0.1)])
def test_skipping_settled_pairs_leaves_the_loss_as_it_is(method):
    scorer = built(method)
    batch, pairs = pairs_of(scorer)
    true, false = scorer._pair_scores(pairs)
    assert not scorer._may_violate(pairs).all()
    loss = next(scorer.losses(GRAPH.table, new_batches()))
    assert_close(loss, (0.5 - true + false).relu().sum() / batch.size(1))


@pytest.mark.parametrize(
    "method",
    [
        NeuRAN(embedding="transh", axioms="range, asymmetric", channels=8, epochs=2),
        NeuRAN(embedding=kge.ComplEx, channels=8, epochs=2),
        PyG(Squared, arguments={"margin": 2.0}, channels=8, epochs=2),
    ],
)
def test_energies_are_the_negative_scores_and_survive_saving(method, tmp_path):
    rk.LinkPredictor(method).fit(GRAPH).save(tmp_path / "model.rkg")
    model, facts = rk.load(tmp_path / "model.rkg"), HIDDEN.facts()
    assert model.method == method
    energies = model.energies(facts)
    assert list(energies) == ["fact", "energy", *getattr(method, "axioms", ())]
    scores = model.scores([rk.Fact(fact.relation, fact.entities[0], None) for fact in facts])
    tails = GRAPH.entities.ids([fact.entities[1] for fact in facts])
    assert_close(-scores[torch.arange(len(facts)), tails], torch.tensor(energies["energy"]))


def test_the_irreflexive_axiom_learns_from_loops():
    graph = GRAPH + [(name, "is", name) for name in GRAPH.entities]
    model = rk.LinkPredictor(NeuRAN(channels=16, epochs=30, self_loops=0.2)).fit(graph)
    name = GRAPH.entities[0]
    loops = model.energies([(name, "is", name), (name, "parent_of", name)])
    assert loops["irreflexive"][0] > 0.5 > 0.1 > loops["irreflexive"][1]
    assert loops[list(AXIOMS)].stack().between(0, 1).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: NeuRAN(axioms=["transitive"]), "some of domain"),
        (lambda: NeuRAN(embedding="os.system"), "RotatE"),
        (lambda: TransE(margin=0), "margin"),
        (lambda: PyG(torch.nn.Linear), "subclass of KGEModel"),
        (lambda: PyG(arguments={"margin": object()}), "JSON"),
        (lambda: built(PyG(arguments={"colour": 1})), "colour"),
        (lambda: built(TransE(), GRAPH + ["sold(a, b, c)"]), "only triples"),  # noqa: RUF005
    ],
)
def test_bad_options_are_named(build, message):
    with pytest.raises(rk.RefactorKGError, match=message):
        build()
