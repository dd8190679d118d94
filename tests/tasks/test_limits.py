import sys

import psutil
import pytest
import torch

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.errors import LimitError
from refactor_kg.tasks import limits
from refactor_kg.training import loop

GRAPH = rk.datasets.generate_world(20).graph


@pytest.mark.parametrize("what", ["entities", "relations", "facts"])
def test_a_graph_past_a_limit_is_refused_by_fit_and_transfer(what, monkeypatch):
    model = rk.LinkPredictor(models.Conditional(2, steps=1)).fit(GRAPH)
    monkeypatch.setattr(limits, f"MAX_{what.upper()}", 3)
    for call in (model.fit, model.transfer):
        with pytest.raises(LimitError, match=f"{what}, over the limit of 3"):
            call(GRAPH)
    assert len(model.predict((GRAPH.entities[0], "born_in", None), k=1)) == 1


def test_a_containers_limit_refuses_weights_that_wouldnt_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_CONTAINER_LIMIT", cap := tmp_path / "memory.max")
    cap.write_text("max\n")
    assert limits.memory_left() > 10**8
    cap.write_text(f"{psutil.Process().memory_info().rss + 10**7}\n")
    with pytest.raises(LimitError, match="MB more memory"):
        rk.LinkPredictor(models.DistMult(channels=10**5)).fit(GRAPH)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_a_cap_on_the_address_space_counts():
    process = psutil.Process()
    usual = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**8, usual[1]))
    try:
        left = limits.memory_left()
    finally:
        process.rlimit(psutil.RLIMIT_AS, usual)
    assert left == pytest.approx(10**8, rel=0.1)


def test_running_out_of_memory_midway_is_explained(monkeypatch):
    monkeypatch.setattr(loop._Run, "_step", lambda *_: torch.empty(2**58))
    with pytest.raises(LimitError, match="ran out of memory"):
        rk.LinkPredictor("distmult").fit(GRAPH)
