import logging
from types import FunctionType, SimpleNamespace

import numba
import numpy as np
import pytest

from refactor_kg.logic.inference import sampling
from refactor_kg.training import progress, slow_work


@pytest.mark.parametrize(
    ("quiet_seconds", "lines"), [(60, []), (0, ["Waiting: 25%, about 2 seconds left"])]
)
def test_only_slow_work_shows_progress(quiet_seconds, lines, monkeypatch, caplog):
    monkeypatch.setattr(slow_work, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(progress, "FIRST_ESTIMATE_SECONDS", -1)
    with caplog.at_level(logging.INFO), slow_work.reporting_if_slow("Waiting") as advance_to:
        advance_to(0.1)
        advance_to(0.25)
    assert caplog.messages == lines


@pytest.mark.parametrize("slow_step", [1, 2])
@pytest.mark.parametrize("resumed_at", [0, 500])
def test_the_time_left_ignores_compiling_and_earlier_runs(
    slow_step, resumed_at, monkeypatch, caplog
):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    with caplog.at_level(logging.INFO, "refactor_kg"), progress.reporting("Work") as reporter:
        for step in range(1, 21):
            clock.now += 3
            if step == slow_step:
                clock.now += numba.njit(lambda: 30)()
            reporter.advance_to((resumed_at + step) / 1000)
    assert [line.partition(", ")[2] for line in caplog.messages] == [
        f"about {25 if resumed_at else 50} minutes left"
    ]


def test_a_slow_sampler_reports_between_pieces_and_gives_the_mean_of_all_sweeps():
    class Slow:
        work = sampling.BUDGET

        def run(self, coldness):
            return np.full((3, 2), coldness.mean())

    shares = []
    means = sampling.Chains(Slow(), 40, shares.append).run(np.arange(20.0))
    assert means == pytest.approx(np.full((3, 2), 9.5)) and shares == [0.2, 0.4, 0.5]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_compiling_our_kernels_is_announced_once_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    notice = slow_work.CompilingNotice()
    for module, is_announced in [("theirs", False), *[("refactor_kg.ops", x) for x in (1, 0)]]:
        kernel = numba.njit(FunctionType((lambda: 0).__code__, {"__name__": module}))
        notice.on_start(SimpleNamespace(data={"dispatcher": kernel}))
        assert capsys.readouterr().err.count("Compiling") == (is_announced and is_terminal)
