"""The one operation against gather and scatter, at width 32."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds, finished
from refactor_kg.facts.fact_table import offsets
from refactor_kg.ops import Hypergraph, pass_messages

WIDTH = 32
HEADER = ["Graph", "Messages", "Forward (theirs / ours)", "With backward", "Preparation"]


def gather_and_scatter(groups: list[tuple[Tensor, Tensor]], x: Tensor, weight: Tensor) -> Tensor:
    """`groups` has the members and the roles, both `[arity, facts]`, of each arity."""
    out = torch.zeros_like(x)
    for members, roles in groups:
        states = [x.index_select(0, column) for column in members]
        for slot, (column, role) in enumerate(zip(members, roles, strict=True)):
            others = states[:slot] + states[slot + 1 :]
            out.index_add_(0, column, reduce(torch.mul, others, weight.index_select(0, role)))
    return out


def row(name: str, graph: rk.KnowledgeGraph, device: str) -> list[object]:
    facts, first_role = graph.table.to(device), offsets(graph.arity).to(device)
    fact, position = facts.slot_facts()
    role, num_roles = first_role[facts.relation][fact] + position, int(first_role[-1])
    groups = [
        tuple(
            ids[facts.arity[fact] == n].view(-1, n).t().contiguous() for ids in (facts.member, role)
        )
        for n in facts.arity.unique().tolist()
    ]
    x, weight = (
        torch.randn(n, WIDTH, device=device, requires_grad=True)
        for n in (graph.num_nodes, num_roles)
    )
    upstream, backend = torch.randn_like(x), "cpu" if device == "cpu" else "triton"

    def timed(*calls: Callable[[], object]) -> list[float]:
        return best_seconds(*(finished(call, device) for call in calls), repeats=5, in_a_row=5)

    def prepare() -> Hypergraph:
        return Hypergraph.from_slots(facts.member, facts.ptr, role, graph.num_nodes, num_roles)

    prepared = prepare()
    calls = (
        lambda: gather_and_scatter(groups, x, weight),
        lambda: pass_messages(prepared, x, weight, backend=backend),
    )
    torch.testing.assert_close(*(call() for call in calls), atol=1e-2, rtol=1e-3)
    with torch.no_grad():
        *forward, preparation = timed(*calls, prepare)
    both = timed(
        *(lambda call=call: torch.autograd.grad(call(), (x, weight), upstream) for call in calls)
    )
    cells = [f"{1e3 * a:.3g} ms / {1e3 * b:.2g} ms = {a / b:.1f}×" for a, b in (forward, both)]
    return [name, f"{len(role):,}", *cells, f"{1e3 * preparation:.1f} ms"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--device", default="cpu", help="cuda times the Triton back end")
    arguments = parser.parse_args()
    data = arguments.data
    graphs = {
        "FB15k-237": rk.read_facts(data / "transductive/FB15k-237/train.txt"),
        "WN18RR": rk.read_facts(data / "transductive/WN18RR/train.txt"),
        "JF17K": rk.read_facts(data / "nary/JF17K/train.txt", layout="nary"),
    }
    print_table(HEADER, (row(*item, arguments.device) for item in graphs.items()))
