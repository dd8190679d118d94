"""What each of the two processes of test_processes.py does. It leaves its findings in a folder."""

import gc
import os
import signal
import sys
from pathlib import Path

import torch

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.evaluation import ranking
from refactor_kg.models.rules import scorer
from refactor_kg.rules.engine import Engine
from refactor_kg.tasks.audit import classifier
from refactor_kg.tasks.link_prediction import completion
from refactor_kg.training import loop
from tests.pretraining.test_pretraining import BRIEF, parents, pretrain

gc.freeze()
RANK, FOLDER = int(os.environ["RANK"]), Path(sys.argv[1])
scorer.MIN_STEPS, scorer._MOST_TRAINING_SCORES = 4, 0  # A few steps are enough to compare.
classifier._STEPS = 10, 10
GRAPH, TEST = rk.datasets.generate_world(30).graph.split(0.15, seed=0)
TRIPS = rk.KnowledgeGraph.from_facts(
    [rk.Fact(name, f"p{i}", f"c{i % 5}", f"y{i % 3}") for i in range(24) for name in ("to", "in")]
)
NETWORK, RULES = models.Conditional(2, steps=12), models.Rules(max_length=2, max_rules=50)
JOBS = {
    "hybrid": (models.Hybrid(NETWORK, RULES, models.ComplEx(16, epochs=3)), GRAPH),
    "pretrained": (models.Pretrained(2, steps=4), GRAPH),
    "hypermln": (models.HyperMLN(models.RAM(8, epochs=5), RULES), GRAPH),
    "rules, n-ary": (models.Rules(max_length=2), GRAPH + TRIPS),
    "refactor": (models.ReFactor(2, channels=16, steps=8), GRAPH),
    "complex, sampled": (models.ComplEx(8, epochs=3, sampled=True), GRAPH),
    "neuran": (models.NeuRAN(channels=8, epochs=3), GRAPH),
    "query2box": (models.Query2Box(16, 8, batch_size=15, steps=12), GRAPH),
    "one query a step": (models.Conditional(2, batch_size=1, steps=6), GRAPH),
}
QUERIES = [rk.Fact(fact.relation, fact.entities[0], None) for fact in TEST.facts()]
work = {"trained": 0, "fired": 0, "ranked": 0, "steps": 0}


def watch(owner, name, before):
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments: before(*arguments) or original(*arguments))


def add(name, amount):
    work[name] += amount


def outcome(method, graph):
    work.update(dict.fromkeys(work, 0))
    model = rk.LinkPredictor(method).fit(graph)
    rules = model.rules[["rule", "support"]].values.tolist() if method.name == "rules" else []
    losses = [loss for _, loss, _ in model.history.checks if loss is not None]
    figures = {"mrr": model.evaluate(TEST).mrr, "scores": model.scores(QUERIES), "losses": losses}
    return {**figures, "rules": sorted(rules), **work}


def error_of(call):
    try:
        call()
    except rk.RefactorKGError as error:
        return str(error)


def signalled(number, checkpoint):
    """The second process gets the signal in its fifth step."""
    work["steps"], pending[:] = 0, [number] * RANK
    return rk.LinkPredictor(NETWORK).fit(GRAPH, checkpoint=rk.Checkpoint(checkpoint, 0))


def on_step(*_):
    add("steps", 1)
    if pending and work["steps"] == 5:
        signal.raise_signal(pending.pop())


pending = []
signal.signal(signal.SIGINT, signal.default_int_handler)
watch(models.Plan, "rate", on_step)  # Each training step asks for it once.
watch(loop, "pool_gradients", lambda *_: add("trained", 1))
watch(Engine, "fire_roles", lambda _, queries, hidden: add("fired", len(queries)))
watch(ranking, "_count_competitors", lambda block, *_: add("ranked", len(block)))

found = {"alone": {name: outcome(*JOBS[name]) for name in list(JOBS)[RANK::2]}}
lone = rk.LinkPredictor(NETWORK).fit(GRAPH)
found["ranks alone"] = [lone.evaluate(GRAPH, negatives=n).ranks for n in (None, 9)]
completion._SMALLEST_POOL = completion._LEAST_QUERIES = 10  # So that it screens.
quick = rk.LinkPredictor().fit(GRAPH, adapt=False)
quick.scorer.queries_at_once = 8
found["audited alone"] = rk.audit(GRAPH, corrections=True).to_csv()
found["completed alone"] = quick.complete(8).astype(str).values.tolist()
with rk.together() as found["is first"]:
    found["pretrained together"] = pretrain(parents(), BRIEF).state_dict()
    found["audited together"] = rk.audit(GRAPH, corrections=True).to_csv()
    found["completed together"] = quick.complete(8).astype(str).values.tolist()
    found["together"] = {name: outcome(*job) for name, job in JOBS.items()}
    work["ranked"] = 0
    found["ranks together"] = [lone.evaluate(GRAPH, negatives=n).ranks for n in (None, 9)]
    found["ranked"] = work["ranked"]
with rk.together():
    found["other seeds"] = error_of(lambda: rk.LinkPredictor(NETWORK, RANK).fit(GRAPH))
    found["other tests"] = error_of(lambda: lone.evaluate([TEST, GRAPH][RANK]))
    found["other audit"] = error_of(lambda: rk.audit([TEST, GRAPH][RANK]))
    found["other k"] = error_of(lambda: quick.complete(1 + RANK))
    endless = rk.LinkPredictor(models.Conditional(2, steps=10**6))
    found["timed"] = vars(endless.fit(GRAPH, max_minutes=[0.004, 60][RANK]).history)
    own_disk = FOLDER / f"{RANK}.ckpt"
    found["interrupted"] = signalled(signal.SIGINT, own_disk).history.stopped_by, own_disk.exists()
    found["resumed"] = rk.LinkPredictor(NETWORK).fit(GRAPH, checkpoint=own_disk).scores(QUERIES)
    found["steps"] = work["steps"]
    found["unbroken"] = rk.LinkPredictor(NETWORK).fit(GRAPH).scores(QUERIES)
torch.save(found, FOLDER / f"{RANK}.pt")


def until_one_dies():
    with rk.together():
        signalled(signal.SIGKILL, own_disk)


found["death"], work["steps"] = error_of(until_one_dies), 0
found["widowed"] = rk.LinkPredictor(NETWORK).fit(GRAPH, checkpoint=own_disk).scores(QUERIES)
torch.save(found | {"steps left": work["steps"]}, FOLDER / f"{RANK}.pt")
