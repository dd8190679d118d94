import sys

import psutil
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.errors import LimitError
from refactor_kg.tasks.link_prediction import control_groups, limits

GRAPH = rk.datasets.generate_world(20).graph


@pytest.mark.parametrize("what", ["entities", "relations", "facts"])
def test_a_graph_past_a_limit_is_refused_by_fit_and_transfer(what, monkeypatch):
    model = rk.LinkPredictor(models.Conditional(2, steps=1)).fit(GRAPH)
    monkeypatch.setattr(limits, f"MAX_{what.upper()}", 3)
    for call in (model.fit, model.transfer):
        with pytest.raises(LimitError, match=f"{what}, over the limit of 3"):
            call(GRAPH)
    assert len(model.predict((GRAPH.entities[0], "born_in", None), k=1)) == 1


V1 = "40 36 0:36 {} /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory\n"
V2 = "46 36 0:42 / /sys/fs/cgroup{} rw - cgroup2 cgroup2 rw\n"


def fake_system(root, monkeypatch, groups, mounts, caps):
    files = {f"sys/fs/cgroup/{name}": f"{cap}\n" for name, cap in caps.items()}
    files["proc/self/mountinfo"] = "27 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    monkeypatch.setattr(control_groups, "ROOT", root)


@pytest.mark.parametrize(
    ("groups", "mounts", "caps", "expected"),
    [
        (
            "0::/jobs/a:1/step\n",
            V2.format(""),
            {"jobs/a:1/step/memory.max": "max", "jobs/memory.max": 7, "jobs/b/memory.max": 1},
            [7],
        ),
        (
            "5:cpu:/other\n4:memory:/jobs/a\n0::/\n",
            V1.format("/") + V2.format("/unified"),
            {
                "memory/jobs/a/memory.limit_in_bytes": 9,
                "memory/jobs/memory.limit_in_bytes": 7,
                "memory/other/memory.limit_in_bytes": 1,
            },
            [9, 7],
        ),
        (
            "4:cpu,memory:/docker/a/inner\n",
            V1.format("/docker/a"),
            {"memory/inner/memory.limit_in_bytes": 5, "memory/memory.limit_in_bytes": 7},
            [5, 7],
        ),
        ("4:memory:/b\n", V1.format("/a"), {"memory/memory.limit_in_bytes": 1}, []),
    ],
    ids=["nested v2", "v1 beside v2", "v1 in a container", "another's group"],
)
def test_the_groups_above_a_process_limit_it(groups, mounts, caps, expected, tmp_path, monkeypatch):
    fake_system(tmp_path, monkeypatch, groups, mounts, caps)
    assert list(control_groups.memory_limits()) == expected


def test_a_system_without_control_groups_has_no_such_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(control_groups, "ROOT", tmp_path)
    assert not list(control_groups.memory_limits())


def test_a_containers_limit_refuses_weights_that_wouldnt_fit(tmp_path, monkeypatch):
    fake_system(tmp_path, monkeypatch, "0::/\n", V2.format(""), {"memory.max": "max"})
    cap = tmp_path / "sys/fs/cgroup/memory.max"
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


def test_running_out_of_memory_midway_is_explained():
    greedy = register_optimizer_step_pre_hook(lambda *_: torch.empty(2**58))
    with greedy, pytest.raises(LimitError, match="ran out of memory"):
        rk.LinkPredictor("distmult").fit(GRAPH)
