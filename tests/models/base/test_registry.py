"""A method from outside the package."""

import sys
from dataclasses import dataclass, make_dataclass

import pytest
import torch

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.errors import InputError, ModelFileError, UnknownNameError
from refactor_kg.models.base.registry import KINDS, PLUGINS

GRAPH = rk.KnowledgeGraph.from_facts([(f"p{i}", "in", f"c{min(i % 5, 2)}") for i in range(20)])
QUERY = "in(p0, ?)"


class Popularity(models.Trainable):
    memorises, tensor_name = True, "bias"

    def __init__(self, method, graph):
        super().__init__(graph)
        self.register_parameter(self.tensor_name, torch.nn.Parameter(torch.randn(graph.num_nodes)))

    def forward(self, queries):
        return self.get_parameter(self.tensor_name).repeat(len(queries), 1)

    def plan(self, facts):
        return models.Plan(steps=20, checks=1)

    def optimizer(self):
        return torch.optim.SGD(self.parameters(), 5.0)

    def losses(self, facts, batches):
        for slots in batches.shuffled(len(facts.member), 1):
            queries = facts.queries(slots)
            yield torch.nn.functional.cross_entropy(self(queries), queries.answer)


class Halved(Popularity):
    tensor_name = "half_bias"

    def forward(self, queries):
        return 2 * super().forward(queries)


def define(option="rate", title="Popular", **members):
    fields, members = [(option, float, 1.0)], {"name": "popular"} | members
    return make_dataclass(title, fields, bases=(models.Method,), namespace=members, frozen=True)


def forget():
    for table in (KINDS, models.METHODS):
        table.pop("popular", None)


@pytest.fixture(autouse=True)
def forgotten_afterwards():
    yield
    forget()


@pytest.fixture
def saved(tmp_path):
    """Gives a file of the first version, and the scores that it must give."""

    def save(wrap=lambda method: method):
        models.register(kind := define(), Popularity)
        model = rk.LinkPredictor(wrap(kind(0.5))).fit(GRAPH)
        model.save(tmp_path / "model.rkg")
        return tmp_path / "model.rkg", model.scores(QUERY)

    return save


def test_it_trains_by_name_saves_and_loads(tmp_path):
    models.register(kind := define(), Popularity)
    rk.LinkPredictor("Popular").fit(GRAPH).save(tmp_path / "model.rkg")
    loaded = rk.load(tmp_path / "model.rkg")
    assert loaded.method == kind()
    assert loaded.predict(QUERY)["entity"][0] == "c2"


@pytest.mark.parametrize(
    ("method", "scorer", "cause"),
    [
        (define()(), Popularity, "Expected a dataclass"),
        (models.Method, Popularity, "Expected a dataclass"),
        (make_dataclass("Plain", []), Popularity, "extends Method"),
        *((define(name=name), Popularity, "lower-case") for name in (None, "", "Big", "a/b")),
        (define(name="ram"), Popularity, "belongs to refactor_kg.models"),
        (define(), None, "its scorer too"),
        (define(), "Popularity", "its scorer too"),
    ],
)
def test_a_bad_registration_is_refused_and_changes_nothing(method, scorer, cause):
    before = dict(KINDS), dict(models.METHODS)
    with pytest.raises(InputError, match=cause):
        models.register(method, scorer)
    assert before == (KINDS, models.METHODS)


def test_a_class_may_be_defined_again_but_no_other_may_take_its_name():
    models.register(define(), Popularity)
    models.register(again := define(), Halved)
    with pytest.raises(InputError, match=r"belongs to .*Popular"):
        models.register(define(title="Other"), Popularity)
    model = rk.LinkPredictor("popular").fit(GRAPH)
    assert (type(model.method), type(model.scorer)) == (again, Halved)


def test_what_could_not_be_loaded_is_not_trained():
    @dataclass(frozen=True)
    class Extended(models.DistMult):
        extra: int = 1

    for method in (define(name="unheard_of")(), Extended()):
        with pytest.raises(UnknownNameError, match="isn't registered"):
            rk.LinkPredictor(method).fit(GRAPH)


def test_a_file_says_which_method_it_needs(saved):
    path, _ = saved()
    forget()
    with pytest.raises(ModelFileError, match="'popular', which isn't registered"):
        rk.load(path)


@pytest.mark.parametrize(
    ("installed", "cause"),
    [
        (define(version=0), "version 1 of .* installed is 0. Upgrade"),
        (define(version=2), "has version 1 of .* no `upgraded`"),
        (define("speed"), r"other options \(rate, speed\)"),
    ],
)
def test_a_file_of_another_version_is_refused_with_the_cause(saved, installed, cause):
    path, _ = saved()
    models.register(installed, Popularity)
    with pytest.raises(ModelFileError, match=cause) as refusal:
        rk.load(path)
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize(
    "wrap", [lambda method: method, lambda method: models.HyperMLN(method, rounds=0)]
)
def test_upgraded_brings_a_file_through_each_version(saved, wrap):
    def upgraded(_, version, options, tensors):
        if version == 1:
            return {"speed": options.pop("rate")}, {"half_bias": tensors.pop("bias").div_(2)}
        return {"speed": 10 * options["speed"]}, tensors

    path, scores = saved(wrap)
    models.register(kind := define("speed", version=3, upgraded=classmethod(upgraded)), Halved)
    loaded = rk.load(path)
    assert loaded.method == wrap(kind(speed=5))
    assert loaded.scores(QUERY).equal(scores)


@pytest.mark.parametrize("use", ["name", "file"])
def test_an_installed_package_is_imported_for_its_method(use, saved, tmp_path, monkeypatch):
    path, _ = saved()
    forget()
    (info := tmp_path / "popular_plugin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: popular-plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{PLUGINS}]\npopular = popular_plugin\n")
    (tmp_path / "popular_plugin.py").write_text(
        "import refactor_kg as rk, popular_code\n"
        "rk.models.register(popular_code.define(), popular_code.Popularity)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "popular_code", sys.modules[__name__])
    rk.LinkPredictor("ram")
    assert "popular_plugin" not in sys.modules
    model = rk.load(path) if use == "file" else rk.LinkPredictor("popular").fit(GRAPH)
    del sys.modules["popular_plugin"]
    assert model.predict(QUERY)["entity"][0] == "c2"
