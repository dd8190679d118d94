"""Mining and counting rules with chains of up to two atoms on FB15k-237."""

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from benchmarks.support.timing import seconds
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.training import Run


def mine_and_count(graph: rk.KnowledgeGraph, method: rk.models.Rules) -> list[object]:
    scorer = Recipe.resolve(method, graph, 0).build(graph)
    mining = seconds(lambda: scorer.mine(None, Run()))
    counting = seconds(lambda: scorer.count(Run()))
    examples, rules = min(method.max_examples, graph.num_facts), len(scorer.weights.rules)
    return [f"{examples:,}", f"{rules:,}", f"{mining:.1f} s", f"{counting:.1f} s"]


def main() -> None:
    data, method = data_parser(__doc__).parse_args().data, rk.models.Rules(max_length=2)
    mine_and_count(rk.datasets.generate_world(30).graph, method)  # Compiles the kernels.
    row = mine_and_count(rk.read_facts(data / "transductive/FB15k-237/train.txt"), method)
    print_table(["Examples", "Rules", "Mining", "Counting"], [row])
