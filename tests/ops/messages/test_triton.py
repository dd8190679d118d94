"""The Triton back end against the reference: on a GPU if there is one, and in the interpreter.

Triton picks its mode when PyG imports it, so the interpreter needs a process of its own.
"""

import os
import subprocess
import sys
from functools import partialmethod
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.errors import MissingExtraError
from refactor_kg.ops import Hypergraph, pass_messages
from refactor_kg.ops.messages import gpu

triton = pytest.importorskip("triton")

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if IS_INTERPRETED else "cuda"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
needs_compiler = pytest.mark.skipif(IS_INTERPRETED, reason="needs Triton's compiler")
MIXED = [1, 2, 5, 3, 2, 4]


def problem(arities, channels=3, nodes=6, weights=4, dtype=torch.float64, device=DEVICE):
    """Node 0 is a hub, often several times in one fact, and its state is zero."""
    torch.manual_seed(len(arities))
    ptr = torch.tensor([0, *arities]).cumsum(0)
    member = (nodes * torch.rand(sum(arities)) ** 2).long()
    ids = (t.to(device) for t in (member, ptr, torch.randint(weights, member.shape)))
    shapes = (nodes, channels), (weights, channels), (len(arities),), (5, channels)
    tensors = [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]
    tensors[0][0] = 0
    return Hypergraph.from_slots(*ids, nodes, weights), [t.requires_grad_() for t in tensors]


def results(graph, tensors, backend, run=pass_messages):
    out = run(graph, *tensors, backend=backend)
    upstream = torch.arange(out.numel()).to(out).sin().view(out.shape[::-1]).t()
    wanted = [tensor for tensor in tensors if tensor is not None and tensor.requires_grad]
    return out, torch.autograd.grad(out, wanted, upstream, materialize_grads=True)


def assert_agrees(graph, tensors, run=pass_messages, **tolerances):
    expected = results(graph, tensors, "reference")
    assert_close(results(graph, tensors, "triton", run), expected, **tolerances)


@pytest.mark.skipif(
    not (IS_INTERPRETED or torch.cuda.is_available()), reason="needs a GPU or the interpreter"
)
class TestKernels:
    @pytest.fixture
    def short_runs(self, monkeypatch):
        """Several programs and copies on a few facts, since the interpreter is slow."""
        if IS_INTERPRETED:
            monkeypatch.setattr(gpu, "RUN", 2)
            monkeypatch.setattr(gpu, "SLOTS_PER_ROW", 1)

    @settings(max_examples=15)
    @given(
        st.lists(st.integers(1, 5), max_size=8),
        st.sampled_from([1, 3, 32, 70]),
        st.booleans(),
        st.booleans(),
    )
    def test_values_and_gradients(self, short_runs, arities, channels, gated, shifted):
        graph, (x, weight, gate, offset) = problem(arities, channels)
        assert_agrees(graph, [x, weight, gate if gated else None, offset if shifted else None])

    def test_more_channels_than_a_tile_has(self, short_runs):
        assert_agrees(*problem(MIXED, channels=130))

    def test_a_hub_that_spans_programs_in_float32(self):
        graph, tensors = problem([2] * 200, 32, nodes=2, weights=2, dtype=torch.float32)
        assert_agrees(graph, tensors, atol=1e-3, rtol=1e-4)

    @pytest.mark.parametrize("count", [0, 1, 3])
    def test_a_prefix(self, short_runs, count):
        graph, (x, weight, gate, offset) = problem(MIXED, nodes=20)
        nodes = 1 + max(graph.slots[: sum(MIXED[:count]), 0].tolist(), default=0)
        assert_agrees(graph.prefix(nodes, count), [x[:nodes], weight, gate[:count], offset])

    def test_strided_inputs_and_a_constant_gate(self, short_runs):
        graph, (x, weight, gate, offset) = problem(MIXED, channels=6)
        gate = gate.detach().repeat(2)[::2]
        assert_agrees(graph, [x[:, ::2], weight[:, ::2], gate, offset[:, ::2]])

    def test_a_nan_reaches_only_its_neighbours(self, short_runs):
        graph, tensors = problem([2] * 8, nodes=12)
        tensors[0].data[0] = torch.nan
        out, expected = (pass_messages(graph, *tensors, backend=b) for b in ("triton", "reference"))
        assert 0 < out.isnan().sum() < out.numel()
        assert_close(out, expected, equal_nan=True)

    def test_second_derivatives(self, short_runs):
        graph, tensors = problem(MIXED)

        def second(backend):
            loss = pass_messages(graph, *tensors, backend=backend).sin().sum()
            (slope,) = torch.autograd.grad(loss, tensors[0], create_graph=True)
            return torch.autograd.grad(slope.square().sum(), tensors)

        assert_close(second("triton"), second("reference"))

    def test_torch_compile_passes_through(self, short_runs):
        compiled = torch.compile(pass_messages, fullgraph=True, backend="aot_eager")
        assert_agrees(*problem(MIXED), run=compiled)


@needs_compiler
def test_the_kernels_pass_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestKernels"]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "skipped" not in run.stdout


@needs_compiler
@pytest.mark.parametrize(
    ("arities", "channels", "dtype", "num_tensors"),
    [(MIXED, 32, torch.float32, 4), ([2], 1, torch.float64, 2)],  # Triton makes each 1 a constant.
)
def test_the_kernels_compile_for_an_h100(
    arities, channels, dtype, num_tensors, monkeypatch, tmp_path
):
    """The real launches, as far as they go without a device."""
    target, binaries = triton.backends.compiler.GPUTarget("cuda", 90, 32), []
    driver = SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: "absent",
        get_current_stream=lambda device: None,
    )

    def compile_only(kernel, run, *arguments, grid, warmup):
        binaries.append(run(kernel, *arguments, grid=grid, warmup=True).asm)

    if not hasattr(triton.runtime.driver, "_active"):
        pytest.skip("this Triton's driver can't be replaced in the same way")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    launch = partialmethod(compile_only, triton.JITFunction.run)
    monkeypatch.setattr(triton.JITFunction, "run", launch)
    monkeypatch.setattr(gpu, "_check_usable", lambda *_: None)
    graph, tensors = problem(arities, channels, dtype=dtype, device="cpu")
    results(graph, tensors[:num_tensors], "triton")
    assert len(binaries) == 2
    assert all("sm_90" in binary["ptx"] and binary["cubin"] for binary in binaries)


@needs_compiler
@pytest.mark.parametrize(("dtype", "cause"), [(torch.float32, "CUDA"), (torch.float16, "float16")])
def test_what_the_kernels_cannot_take_is_refused(dtype, cause):
    graph, tensors = problem(MIXED, dtype=dtype, device="cpu")
    with pytest.raises(ValueError, match=cause):
        pass_messages(graph, *tensors, backend="triton")


def test_without_triton_the_error_says_where_it_comes_from(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "refactor_kg.ops.messages.gpu_kernels", raising=False)
    graph, tensors = problem(MIXED, device="cpu")
    with pytest.raises(MissingExtraError, match="CUDA builds"):
        pass_messages(graph, *tensors, backend="triton")


@needs_gpu
@needs_compiler
@pytest.mark.parametrize("backend", [None, "triton"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("arities", "channels"), [([2], 32), (MIXED, 1), (MIXED, 200)])
def test_cuda_agrees_with_the_cpu_on_a_larger_graph(backend, dtype, arities, channels):
    graph, tensors = problem(arities * 2000, channels, nodes=300, weights=50, device="cpu")
    on_gpu = Hypergraph(*(tensor.cuda() for tensor in graph[:5]), *graph[5:])
    found = results(on_gpu, [tensor.to("cuda", dtype) for tensor in tensors], backend)
    expected = results(graph, tensors, "cpu")
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    for ours, theirs in zip([found[0], *found[1]], [expected[0], *expected[1]], strict=True):
        assert (ours.cpu() - theirs).abs().max() <= tolerance * theirs.abs().max()
