"""One exact `ReFactorConv` against autograd with a softmax per edge: CoDEx-S, width 128."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds
from refactor_kg.models.base.edges import directed_edges
from refactor_kg.nn import ReFactorConv


def softmax_per_edge(
    conv: ReFactorConv, x: Tensor, edge_index: Tensor, edge_type: Tensor
) -> Tensor:
    x, weight = x.detach().requires_grad_(), conv.relation.weight.detach()
    head, tail = edge_index
    loss = cross_entropy((x[head] * weight[edge_type]) @ x.t(), tail, reduction="sum")
    return x - conv.step_size * torch.autograd.grad(loss, x)[0]


def largest_tensor(call: Callable[[], object]) -> str:
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    return f"{max(event.self_cpu_memory_usage for event in profile.events()) / 1e6:.0f} MB"


def main() -> None:
    graph = rk.read_facts(data_parser(__doc__).parse_args().data / "transductive/CoDEx-S/train.txt")
    inputs = torch.randn(graph.num_nodes, 128), *directed_edges(graph.table)
    conv = ReFactorConv(128, 2 * len(graph.relations))
    calls = {
        "A softmax per edge": lambda: softmax_per_edge(conv, *inputs),
        "`ReFactorConv`": lambda: conv(*inputs),
    }
    torch.testing.assert_close(*(call() for call in calls.values()), atol=1e-2, rtol=1e-3)
    times = best_seconds(*calls.values())
    rows = [
        [name, f"{1e3 * time:.0f} ms", f"{times[0] / time:.1f}×", largest_tensor(call)]
        for (name, call), time in zip(calls.items(), times, strict=True)
    ]
    print_table(["Layer", "Time", "Speed", "Largest tensor"], rows)
