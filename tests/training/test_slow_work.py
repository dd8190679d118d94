import logging

import numpy as np
import pytest

from refactor_kg.logic import sampling
from refactor_kg.training import progress, slow_work


@pytest.mark.parametrize(
    ("quiet_seconds", "lines"), [(60, []), (0, ["Waiting: 25%, about 2 seconds left"])]
)
def test_only_slow_work_shows_progress(quiet_seconds, lines, monkeypatch, caplog):
    monkeypatch.setattr(slow_work, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(progress, "_FIRST_ESTIMATE_SECONDS", -1)
    with caplog.at_level(logging.INFO), slow_work.reporting_if_slow("Waiting") as advance_to:
        advance_to(0.25)
    assert caplog.messages == lines


def test_a_slow_sampler_reports_between_pieces_and_gives_the_mean_of_all_sweeps():
    class Slow:
        work = sampling.BUDGET

        def run(self, coldness):
            return np.full((3, 2), coldness.mean())

    shares = []
    means = sampling.Chains(Slow(), 40, shares.append).run(np.arange(20.0))
    assert means == pytest.approx(np.full((3, 2), 9.5)) and shares == [0.2, 0.4, 0.5]
