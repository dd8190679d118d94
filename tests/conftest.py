import gc
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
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

TESTS = Path(__file__).parent
# These reach every kernel that runs in parts. The rest get one thread: the workers fill the cores.
ON_TWO_THREADS = (
    "ops",
    "rules",
    "nn/axioms",
    "nn/kge",
    "models/ensemble",
    "tasks/audit/test_clues.py",
)
# The other folders come after these. Their files are short, so the workers finish together.
FIRST = (
    "models/test_device_calls.py",  # It compiles many kernels, which the next line never calls.
    *("ops/messages/test_triton.py", "logic", "io", "tables", "graph", "distribution"),
    *("training", "docs", "models", "tasks", "persistence", "model_files", "cli", "pretraining"),
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing makes millions of objects, and little garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    def turn(path):
        inside = [path.is_relative_to(TESTS / first) for first in FIRST]
        return [*inside, True].index(True)

    turns = {path: turn(path) for path in {item.path for item in items}}
    items.sort(key=lambda item: turns[item.path])


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    """Modules are never garbage, yet every full collection would search them."""
    gc.freeze()
    try:
        return (yield)
    finally:
        gc.unfreeze()


@pytest.fixture(scope="module", autouse=True)
def thread_count(request):
    is_threaded = any(request.path.is_relative_to(TESTS / path) for path in ON_TWO_THREADS)
    torch.set_num_threads(2 if is_threaded else 1)


@pytest.fixture
def ctrl_c():
    """Presses it. A background job ignores the signal, so the usual handler is set first."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public benchmark data, laid out as docs/benchmarks/index.md describes."""
    folder = os.environ.get("REFACTOR_KG_DATA")
    if not folder:
        pytest.skip("REFACTOR_KG_DATA names no folder")
    return Path(folder)


@pytest.fixture(scope="session")
def short_rule_training():
    """A context in which rules' weights get four steps, for a fixture that fits a model."""

    @contextmanager
    def shortened():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("refactor_kg.models.rules.scorer.MIN_STEPS", 4)
            patch.setattr("refactor_kg.models.rules.scorer._MOST_TRAINING_SCORES", 0)
            yield

    return shortened


@pytest.fixture
def few_rule_steps(short_rule_training):
    """For tests that don't ask how good the rules' weights are."""
    with short_rule_training():
        yield


@pytest.fixture(scope="module")
def few_rule_steps_throughout(short_rule_training):
    """The same for a whole file, and so for its shared models too."""
    with short_rule_training():
        yield


@pytest.fixture
def few_audit_steps(monkeypatch):
    """For tests that don't ask which facts an audit suspects."""
    monkeypatch.setattr("refactor_kg.tasks.audit.classifier._STEPS", (10, 10))


@pytest.fixture
def uncorrected(monkeypatch):
    """For tests that read only scores and ranks: a fit leaves the probabilities as pretrained."""
    monkeypatch.setattr(
        "refactor_kg.tasks.link_prediction.fitting.corrected", lambda given, *_: given.calibration
    )


@pytest.fixture
def as_if_large(monkeypatch):
    """Call it, and later fits and transfers treat a graph as those of a million entities are."""

    def switch():
        monkeypatch.setattr("refactor_kg.models.base.defaults.MOST_DENSE_ENTITIES", 0)
        monkeypatch.setattr("refactor_kg.models.base.defaults.MOST_DENSE_ROWS", 0)
        monkeypatch.setattr("refactor_kg.probability.gaps.SLOTS_AT_ONCE", 300)
        monkeypatch.setattr("refactor_kg.training.negative_sampling.UNIFORM_DRAWS", 24)
        monkeypatch.setattr("refactor_kg.training.negative_sampling.POPULAR_DRAWS", 8)

    return switch
