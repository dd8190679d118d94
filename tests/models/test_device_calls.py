"""Every call that takes a device, briefly: on CUDA if there is one, and on the mock device."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils import backend_registration

import refactor_kg as rk
from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.facts.devices import moved
from refactor_kg.models.base.protocols import Explains
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.ops import Hypergraph, expand_frontier
from refactor_kg.ops.messages import gpu, operation
from refactor_kg.training import ResumableBatches
from tests.models.test_contract import QUICK, queries
from tests.ops.frontier.test_frontier import ARITY, adjacency
from tests.tasks.recommend import test_recommender as shops

pytestmark = pytest.mark.usefixtures("few_rule_steps")

IS_MOCK = hasattr(torch, "mock")
DEVICE = "mock" if IS_MOCK else "cuda"
CLOSE = {"atol": 1e-3, "rtol": 1e-3}
on_device = pytest.mark.skipif(not (IS_MOCK or torch.cuda.is_available()), reason="needs a GPU")
on_mock = pytest.mark.skipif(not IS_MOCK, reason="runs in the mock device's own process")


@pytest.mark.skipif(
    IS_MOCK or not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="needs a torch that lets Python add a device",
)
def test_this_file_passes_on_the_mock_device():
    options = "-q", "--capture=sys", "-p", "no:cacheprovider", "-p", "tests.mock_device"
    command = sys.executable, "-m", "pytest", *options, __file__
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert " passed, 1 skipped" in run.stdout


@on_mock
@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there + here,
        lambda there, here: torch.cat([there, here]),
        lambda there, here: here[there],
        lambda there, here: there.index_select(0, here),
        lambda there, here: there.index_put((there,), here),
        lambda there, here: here[0].add_(there[0]),
        lambda there, here: there.numpy(),
        lambda there, here: there.double(),
        lambda there, here: there @ there,
        lambda there, here: torch.rand(2, device=DEVICE, generator=torch.Generator()),
    ],
)
def test_the_mock_device_refuses_what_cuda_or_mps_does(mistake):
    here = torch.arange(3)
    assert (here.to(DEVICE)[here] + here[1]).tolist() == [1, 2, 3]
    with pytest.raises((RuntimeError, TypeError), match=r"mock|CUDA"):
        mistake(here.to(DEVICE), here)


@on_device
def test_tensors_of_any_kind_are_moved_unchanged():
    grid = torch.arange(12).view(3, 4)
    strided = grid.t(), grid[:1, 1], grid[1, 1], grid[:0], grid[:1].expand(2, -1)
    tensors = *(grid[0, :3].to(kind) for kind in (torch.bool, torch.half, torch.int)), *strided
    there = moved((tensors, None, 3), DEVICE)
    assert there[1:] == (None, 3)
    assert {tensor.device.type for tensor in there[0]} == {DEVICE}
    assert moved(there, DEVICE) is there
    assert_close([tensor.cpu() for tensor in there[0]], tensors, atol=0, rtol=0)
    assert_close(moved((there[0], grid), "cpu"), (tensors, grid), atol=0, rtol=0)


def frontier_problem():
    generator = torch.Generator().manual_seed(0)
    rows = (300 * torch.rand(2000, max(ARITY), generator=generator) ** 4).long().tolist()
    facts = [(i % len(ARITY), row[: ARITY[i % len(ARITY)]]) for i, row in enumerate(rows)]
    starts = torch.arange(-1, 127).view(64, 2)
    return adjacency(facts, 300), starts, torch.arange(64) % 5, 3, 50, 200


@on_device
def test_a_frontier_is_the_cpus():
    graph, starts, *others = frontier_problem()
    visible = torch.arange(graph.num_facts) % 7 > 0
    found = expand_frontier(graph, starts.to(DEVICE), *others, visible)
    assert {tensor.device.type for tensor in (*found.graph[:5], *found[1:7])} == {DEVICE}
    assert_close(found, expand_frontier(graph, starts, *others, visible), check_device=False)


@on_device
def test_a_hypergraph_and_its_prefixes_are_the_cpus():
    frontier = expand_frontier(*frontier_problem())
    graph, sizes = frontier.graph, (frontier.num_pairs[2], frontier.num_facts[2])
    ids = (tensor.to(DEVICE) for tensor in (graph.slots[:, 0], graph.ptr, graph.slots[:, 1]))
    found = Hypergraph.from_slots(*ids, graph.num_nodes, graph.num_weights).prefix(*sizes)
    assert_close([tensor.cpu() for tensor in found[:5]], graph.prefix(*sizes)[:5])
    with pytest.raises(IndexError):
        found.prefix(sizes[0] - 1, sizes[1])
    with pytest.raises(IndexError):
        Hypergraph.from_slots(found.slots[:, 0], found.ptr, found.slots[:, 1], 1, 1)


@on_mock
@pytest.mark.parametrize(
    ("method", "in_a_step", "in_a_block"),  # Waits; operations with Triton, and in plain torch.
    [
        (rk.models.Pretrained(steps=2, sampled=False), (4, 507, 694), (6, 187, 331)),
        (rk.models.Pretrained(steps=2, sampled=True), (11, 602, 788), (7, 188, 332)),
        (rk.models.Conditional(sampled=False), (5, 268, 406), (4, 75, 147)),
        (rk.models.Conditional(sampled=True), (9, 273, 411), (4, 75, 147)),
    ],
)
def test_a_network_keeps_to_its_waits_and_operations(method, in_a_step, in_a_block, monkeypatch):
    """A GPU spends a small batch's time on these. Operations vary a little with torch's release."""
    from tests.mock_device import traffic

    graph = rk.datasets.generate_world(20).graph
    scorer = Recipe.resolve(method, graph, 0).build(graph).to(DEVICE)
    optimizer = scorer.optimizer()
    losses = scorer.losses(graph.table, ResumableBatches(torch.Generator().manual_seed(0)))

    def step():
        optimizer.zero_grad()
        (loss := next(losses)).backward()
        loss.item()
        optimizer.step()

    def block():
        next(score_blocks(scorer, graph.table.queries()[:16]))

    def counted(work):
        traffic.clear()
        work()
        return traffic["waits"], traffic["operations"]

    step(), block()  # The first calls fill caches.
    in_torch = [counted(work)[1] for work in (step, block)]
    # All that the Triton back end does, with each kernel counted in place of being launched.
    monkeypatch.setitem(operation._BACKENDS, "reference", gpu.pass_messages)
    monkeypatch.setattr(gpu, "_check_usable", lambda *_: None)
    monkeypatch.setattr(gpu, "_launch", lambda *_: traffic.update(["operations"]))
    for work, plain, expected in zip((step, block), in_torch, (in_a_step, in_a_block), strict=True):
        waits, operations = counted(work)
        assert waits == expected[0]
        assert (operations, plain) == pytest.approx(expected[1:], rel=0.03)


def brief(method):
    """The same method with hardly any training."""
    changes = {}
    for field in dataclasses.fields(method):
        if field.name in ("steps", "epochs", "rounds"):
            changes[field.name] = 1
        elif field.name == "rules" and method.is_pretrained:  # They are counted, not trained.
            continue
        elif dataclasses.is_dataclass(part := getattr(method, field.name)):
            changes[field.name] = brief(part)
    return dataclasses.replace(method, **changes)


def random_state():
    return torch.get_device_module(DEVICE).get_rng_state()


def world(population, is_wide=False):
    graph = rk.datasets.generate_world(20, population=population).graph
    names = list(graph.entities)
    wide = [rk.Fact("met", *names[i : i + 3]) for i in range(20 * is_wide)]
    return rk.KnowledgeGraph.from_facts([*graph.facts(), *wide]).split(0.05, seed=0)


@on_device
@pytest.mark.parametrize(
    ("name", "is_wide"), [*((name, False) for name in QUICK), ("hybrid", True), ("ram", True)]
)
def test_a_predictor_answers_as_its_file_does_on_the_cpu(name, is_wide, tmp_path):
    (graph, hidden), path = world(0, is_wide), tmp_path / "model.rkg"
    before = random_state()
    model = rk.LinkPredictor(brief(QUICK[name]), device=DEVICE).fit(graph)
    assert torch.equal(random_state(), before)  # So nothing was drawn that the seed doesn't fix.
    model.save(path)
    on_cpu, back = rk.load(path), rk.load(path, device=DEVICE)
    asked, fact = queries(hidden), next(f for f in graph.facts() if len(f.entities) == 2)
    assert back.device.type == DEVICE
    assert_close(back.scores(asked), model.scores(asked), **CLOSE)
    calls = [
        lambda m: m.scores(asked),
        lambda m: m.predict(asked[0], k=3)["probability"].tolist(),
        lambda m: m.complete(k=3, relation=fact.relation)["probability"].tolist(),
        lambda m: m.classify(hidden)["probability"].tolist(),
        lambda m: len(m.evaluate(hidden).ranks),
        lambda m: m.query(f"{fact.relation}({fact.entities[0]}, ?y)", k=3)["score"].tolist(),
    ]
    if model.method.transfers:
        new_graph, new_hidden = world(1, is_wide)
        calls.append(lambda m: m.transfer(new_graph, adapt=False).scores(queries(new_hidden)))
        assert model.transfer(new_graph).scores(queries(new_hidden)).isfinite().all()
    if isinstance(model.scorer, Explains):
        calls.append(lambda m: m.explain(fact).score)
    for call in calls:
        assert_close(call(model), call(on_cpu), **CLOSE)


@on_device
def test_the_default_model_counts_a_graph_as_on_the_cpu():
    graph, hidden = world(0, is_wide=True)
    model, on_cpu = (rk.LinkPredictor(device=d).fit(graph, adapt=False) for d in (DEVICE, "cpu"))
    assert_close(model.scores(queries(hidden)), on_cpu.scores(queries(hidden)), **CLOSE)
    assert_close(*(m.rules["weight"].tolist() for m in (model, on_cpu)), **CLOSE)


@on_device
def test_the_pretrained_network_adapts_from_samples_and_features(tmp_path):
    graph, hidden = world(0)
    graph = graph.with_features({name: [len(name), 1] for name in graph.entities})
    model = rk.LinkPredictor(rk.models.Pretrained(steps=2, sampled=True), device=DEVICE).fit(graph)
    model.save(path := tmp_path / "model.rkg")
    for call in (lambda m: m.scores(queries(hidden)), lambda m: m.explain(hidden.facts()[0]).score):
        assert_close(call(model), call(rk.load(path)), **CLOSE)


@on_device
def test_the_seed_alone_decides_what_pyg_draws_on_the_device():
    (graph, hidden), scores = world(0), []
    for callers_seed in (1, 2):
        torch.manual_seed(callers_seed)
        model = rk.LinkPredictor(brief(QUICK["pyg"]), device=DEVICE).fit(graph)
        scores.append(model.scores(queries(hidden)))
    assert_close(*scores, **CLOSE)


@on_device
@pytest.mark.parametrize("method", shops.QUICK, ids=shops.NAMES)
def test_a_recommender_answers_as_its_file_does_on_the_cpu(method, tmp_path):
    shop = rk.Recommender(method, device=DEVICE).fit(shops.PAIRS, shops.FACTS)
    shop.save(path := tmp_path / "shop.rkg")
    expected, pairs = rk.load(path), shops.PAIRS[:8]
    for found in (shop, rk.load(path, device=DEVICE)):
        assert_close(found.scores(pairs), expected.scores(pairs), **CLOSE)
        assert_close(*(s.recommend("fan0")["score"].tolist() for s in (found, expected)), **CLOSE)


@on_device
@pytest.mark.parametrize("name", ["hybrid", "neuran"])
@pytest.mark.usefixtures("few_audit_steps")
def test_an_audit_scores_every_fact(name):
    graph = world(0)[0]
    found = rk.audit(graph, name, max_minutes=0.002, device=DEVICE)
    assert found["suspicion"].notna().sum() == graph.num_facts
