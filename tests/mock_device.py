"""A device named "mock", which computes on the CPU but refuses what CUDA or MPS refuses.

Importing this registers it for good, so give it its own process: `pytest -p tests.mock_device`.
It shows where tensors are, and nothing about CUDA's kernels, rounding, races or speed.
"""

import sys
import traceback
from collections import Counter
from functools import cache, partial
from operator import attrgetter

import torch
from torch.utils import backend_registration

_generator = torch.Generator()  # As on CUDA, seeding the CPU's leaves this one alone.


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return _generator.get_state()

    def set_rng_state(self, state, device=None):
        _generator.set_state(state)

    def manual_seed_all(self, seed):
        _generator.manual_seed(seed)


backend_registration._setup_privateuseone_for_python_backend("mock", _Backend())
torch.autograd.set_multithreading_enabled(False)

DEVICE, CPU = torch.device("mock", 0), torch.device("cpu")
traffic = Counter()  # The device's "operations", and the host's "waits" for it.

_COPIES = {"copy_", "_copy_from", "_to_copy", "to"}
_TAKE_HOST_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}
_FLOATS_ONLY = {"mm", "bmm", "mv", "dot", "addmm", "addmv", "baddbmm"}
_WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "unique_consecutive", "unique_dim"}
_WAITING |= {"bincount", "masked_select", "equal", "item"}
_NO_WORK = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_NO_WORK |= {"_unsafe_view"}
_PLAIN = {int, float, bool, type(None), torch.dtype}


class OnMock(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype in (torch.float64, torch.complex128):
            raise TypeError("the mock device has no float64, as MPS has none")
        # To autograd, a sparse gradient looks dense: a wrapper can't have another layout.
        place = () if values.is_sparse else (values.stride(), values.storage_offset())
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, *place, dtype=values.dtype, device=DEVICE
        )
        tensor.held = values
        return tensor

    def __repr__(self):
        return f"OnMock({self.held})"

    @property
    def is_sparse(self):
        return self.held.is_sparse

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a mock tensor to numpy: use Tensor.cpu() first")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        if operator.namespace == "refactor_kg":  # Our own operators must see the device.
            return operator._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args)
        try:
            return _run(operator, *args, **(kwargs or {}))
        except Exception:
            if torch._C._current_graph_task_id() >= 0:  # An error in a backward pass aborts Python.
                print(traceback.format_exc()[:2000], file=sys.__stderr__)
            raise


def _drawn(operator, *args, **kwargs):
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(_generator.get_state())
        result = operator(*args, **kwargs)
        _generator.set_state(torch.get_rng_state())
    return result


def _mapped(function, value):
    if isinstance(value, (list, tuple)):
        return type(value)([_mapped(function, item) for item in value])
    return value if type(value) in _PLAIN else function(value)


@cache
def _traits(operator):
    """Its name, and whether it writes to an argument, does any work, and draws random numbers."""
    name = operator.overloadpacket.__name__
    works = not (operator.is_view or name in _NO_WORK)
    draws = torch.Tag.nondeterministic_seeded in operator.tags
    return name, operator._schema.is_mutable, works, draws


def _run(operator, *args, **kwargs):
    (name, writes, works, draws), originals, on_host = _traits(operator), {}, []

    def unwrapped(value):
        if isinstance(value, OnMock):
            originals[id(value.held)] = value
            return value.held
        if isinstance(value, torch.Tensor):
            originals[id(value)] = value
            on_host.append(value)
        if isinstance(value, torch.Generator):
            raise RuntimeError(f"{name} on the mock device got a generator of the CPU")
        return CPU if isinstance(value, torch.device) else value

    def wrapped(value):
        if not isinstance(value, torch.Tensor):
            return value
        original = originals.get(id(value))
        if original is None or not writes:
            return value if kwargs.get("device") == CPU else OnMock(value)
        if original.shape != value.shape:
            original.data = OnMock(value)
        return original

    plain = _mapped(unwrapped, args)
    options = {key: _mapped(unwrapped, value) for key, value in kwargs.items()}
    _check(name, args, on_host)
    traffic["operations"] += works
    traffic["waits"] += _waits(name, args, kwargs)
    if name == "_copy_from":
        return wrapped(plain[1].copy_(plain[0]))
    if draws:
        return _mapped(wrapped, _drawn(operator, *plain, **options))
    return _mapped(wrapped, operator(*plain, **options))


def _check(name, args, on_host):
    if name in _FLOATS_ONLY and not (args[0].is_floating_point() or args[0].is_complex()):
        raise RuntimeError(f"CUDA has no {name} for {args[0].dtype}")
    if name in _COPIES or not on_host:
        return
    if name in _TAKE_HOST_INDICES and isinstance(args[0], OnMock):
        on_host = [tensor for tensor in on_host if not any(tensor is index for index in args[1])]
    is_written = name.endswith("_") or name in _TAKE_HOST_INDICES
    if any(tensor.dim() or (is_written and tensor is args[0]) for tensor in on_host):
        raise RuntimeError(f"{name} expected all tensors on one device, but found mock and cpu")


def _waits(name, args, kwargs):
    """The host waits for each copy in either direction, and to learn a value or a size."""
    if name in _COPIES:
        source, target = (args[1], args[0].device) if name == "copy_" else (args[0], None)
        target = args[1].device if name == "_copy_from" else kwargs.get("device", target)
        return target is not None and source.is_cpu != (target == CPU)
    if name == "repeat_interleave":
        return kwargs.get("output_size") is None
    if name in _TAKE_HOST_INDICES:
        indices = (index for index in args[1] if index is not None)
        return sum(index.is_cpu or index.dtype == torch.bool for index in indices)
    return name in _WAITING


# Other factories are made of these. `torch.tensor` copies without asking the subclass.
_aten = torch.library.Library("aten", "IMPL")
for _name in ("empty.memory_format", "empty_strided.default", "_copy_from.default"):
    _operator = attrgetter(_name)(torch.ops.aten)
    _aten.impl(_operator, partial(_run, _operator), "PrivateUse1")


def _lstm_cell(from_input, from_state, cell, input_bias=0, state_bias=0):
    """Off the CPU, torch's LSTM calls a fused cell that the CPU lacks."""
    enter, keep, new, leave = (from_input + from_state + input_bias + state_bias).chunk(4, 1)
    cell = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * cell.tanh(), cell, cell


_aten.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
