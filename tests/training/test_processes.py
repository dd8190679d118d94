"""Two real gloo processes on loopback. Starting them is slow, so one pair serves most tests."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import refactor_kg as rk
from tests.pretraining.test_pretraining import BRIEF, parents, pretrain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback")

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
REPEATED = {"refactor", "complex, sampled", "neuran", "query2box"}  # They gain nothing by sharing.
PATIENCE = 400  # Seconds, in which to compile kernels too. It is below the processes' own timeout.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    shared = os.environ | LOOPBACK | {"MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    command = [sys.executable, "-m", "tests.training.two_processes", folder]
    root = Path(__file__).parents[2]
    workers = [subprocess.Popen(command, cwd=root, env=shared | {"RANK": rank}) for rank in "01"]
    try:
        assert [worker.wait(PATIENCE) for worker in workers] == [0, -signal.SIGKILL]
    finally:
        for worker in workers:
            worker.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def alone(pair):
    return pair[0]["alone"] | pair[1]["alone"]


def test_two_processes_train_the_model_that_one_does(pair):
    for name, expected in alone(pair).items():
        first, second = (found["together"][name] for found in pair)
        assert torch.equal(first["scores"], second["scores"]), name
        assert first["steps"] == expected["steps"] > 0, name
        assert (first["trained"] == 0) == (name in REPEATED), name
        assert first["losses"] == pytest.approx(expected["losses"], rel=1e-4), name
        assert first["mrr"] == second["mrr"] == pytest.approx(expected["mrr"], abs=1e-3), name
        assert_close(first["scores"], expected["scores"], atol=0.01, rtol=0.01)


def test_they_pretrain_the_weights_that_one_does(pair):
    first, second = (found["pretrained together"] for found in pair)
    assert_close(first, second, atol=0, rtol=0)
    lone = pretrain(parents(), BRIEF).state_dict()
    # Adam turns the rounding errors of a gradient that is zero into whole steps.
    assert torch.cat([(first[name] - lone[name]).flatten() for name in lone]).abs().mean() < 1e-4


def test_they_mine_the_same_rules_and_halve_the_work(pair):
    expected = alone(pair)["rules, n-ary"]
    assert any(rule.count(",") > 3 and "to(" in rule for rule, _ in expected["rules"])
    for found in pair:
        assert found["together"]["rules, n-ary"]["rules"] == expected["rules"]
        assert 0.4 < found["together"]["rules, n-ary"]["fired"] / expected["fired"] < 0.6


def test_they_share_the_ranking_and_get_the_very_same_ranks(pair):
    for found in pair:
        assert all(map(torch.equal, found["ranks together"], found["ranks alone"]))
        assert found["ranked"] > 0
    queries = sum(map(len, pair[0]["ranks alone"]))
    assert sum(found["ranked"] for found in pair) == 2 * queries  # The baseline ranks them too.
    assert [found["is first"] for found in pair] == [True, False]


def test_they_complete_and_audit_the_graph_as_one_does(pair):
    for found in pair:
        assert len(found["completed alone"]) == 8
        assert found["completed together"] == found["completed alone"]
        assert found["audited together"] == found["audited alone"]


def test_different_jobs_are_refused_by_both(pair):
    assert "another seed" in pair[1]["other seeds"]
    assert "another set of test facts" in pair[1]["other tests"]
    assert "another graph" in pair[1]["other audit"]
    assert "another question" in pair[1]["other k"]
    assert "same job" in pair[0]["other seeds"]
    assert "same job" in pair[0]["other tests"]


def test_the_first_clock_to_run_out_stops_both(pair):
    assert pair[0]["timed"] == pair[1]["timed"]
    assert pair[0]["timed"]["stopped_by"] == "max_minutes"


def test_ctrl_c_in_one_stops_both_and_they_resume_from_the_firsts_file(pair):
    assert [found["interrupted"] for found in pair] == [("interrupt", True), ("interrupt", False)]
    for found in pair:
        assert found["steps"] == 12
        assert torch.equal(found["resumed"], found["unbroken"])


def test_a_dead_worker_is_an_error_and_the_other_can_finish_alone(pair):
    assert "lost contact" in pair[0]["death"]
    assert pair[0]["steps left"] == 12 - 4
    assert_close(pair[0]["widowed"], pair[0]["unbroken"], atol=0.01, rtol=0.01)


def test_under_torchrun_one_process_writes_and_prints(tmp_path):
    rk.write_facts(rk.datasets.generate_world(30).graph, facts := tmp_path / "facts.tsv")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launch += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    fit = ["-m", "refactor_kg", "fit", facts, "-o", tmp_path / "model.rkg", "--json"]
    fit += ["--method", "distmult", "--set", "epochs=5", "--checkpoint", tmp_path / "run.ckpt"]
    result = subprocess.run(
        [sys.executable, *launch, *fit],
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 0, result.stderr
    expected = rk.LinkPredictor(rk.models.DistMult(epochs=5)).fit(facts).history.validation_mrr
    assert json.loads(result.stdout)["validation_mrr"] == pytest.approx(expected, abs=1e-3)
    assert result.stderr.count("Saved") == result.stderr.count("step 1,") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["facts.tsv", "model.rkg"]
    assert rk.load(tmp_path / "model.rkg").method.name == "distmult"


def test_alone_it_changes_nothing_and_half_a_launch_is_explained(monkeypatch):
    for name in ("WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.delenv(name, raising=False)
    with rk.together() as is_first:
        assert is_first
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(rk.RefactorKGError, match="torchrun"), rk.together():
        pass
    monkeypatch.setenv("REFACTOR_KG_TIMEOUT_SECONDS", "soon")
    with pytest.raises(rk.RefactorKGError, match="positive number"), rk.together():
        pass
