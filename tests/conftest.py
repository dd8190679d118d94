import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public benchmark data, laid out as docs/benchmarks.md describes."""
    folder = os.environ.get("REFACTOR_KG_DATA")
    if not folder:
        pytest.skip("REFACTOR_KG_DATA names no folder")
    return Path(folder)
