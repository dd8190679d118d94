"""Mining and counting rules with chains of up to two atoms on FB15k-237."""

import math

import torch

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from benchmarks.support.timing import seconds


def mine_and_count(graph: rk.KnowledgeGraph, method: rk.models.Rules) -> list[object]:
    scorer = method.build(graph, 0, torch.device("cpu"))
    mining = seconds(lambda: scorer._mine(torch.Generator().manual_seed(0)))
    counting = seconds(lambda: scorer._count(math.inf))
    examples, rules = min(method.max_examples, graph.num_facts), len(scorer.weights.rules)
    return [f"{examples:,}", f"{rules:,}", f"{mining:.1f} s", f"{counting:.1f} s"]


def main() -> None:
    data, method = data_parser(__doc__).parse_args().data, rk.models.Rules(max_length=2)
    mine_and_count(rk.datasets.generate_world(30).graph, method)  # Compiles the kernels.
    row = mine_and_count(rk.read_facts(data / "transductive/FB15k-237/train.txt"), method)
    print_table(["Examples", "Rules", "Mining", "Counting"], [row])
