"""Whether explanations name causes: facts that the answer needs, planted premises, and paths."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean, median

import torch
from torch import Tensor
from torch_geometric.explain import Explainer, GNNExplainer

import refactor_kg as rk
from benchmarks.support.arguments import grail_parser
from benchmarks.support.tables import print_table
from benchmarks.support.trained import Trained, fitted
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.nn.conv.fused import FusedMessagePassing
from refactor_kg.rules.formulas import canonical
from refactor_kg.tasks.inputs import encode_queries

DELETED, TREATMENTS = 5, 50


def tail_query(fact: rk.Fact) -> rk.Fact:
    return rk.Fact(fact.relation, fact.entities[0], None)


def leads(model: rk.LinkPredictor, fact: rk.Fact, true_facts: set[rk.Fact]) -> bool:
    """Whether it is first among the tails that aren't other true answers."""
    scores = dict(
        zip(model.graph.entities, model.scores(tail_query(fact))[0].tolist(), strict=True)
    )
    better = (name for name, score in scores.items() if score >= scores[fact.entities[1]])
    return all(rk.Fact(fact.relation, fact.entities[0], name) in true_facts for name in better)


class MaskedNetwork(FusedMessagePassing):
    """The default model for one query, with the facts of its paths under an explainer's mask."""

    def __init__(self, model: rk.LinkPredictor, fact: rk.Fact) -> None:
        super().__init__()
        scorer, part = model.scorer, model.scorer.named_parts()["network"]
        query = encode_queries(model.graph, [tail_query(fact)])
        self.terms, self.inputs = part.network.terms, Inputs.of(part.counts, query)
        self.weight = scorer.weights["network"]
        with torch.no_grad():
            self.rest = scorer(query) - self.weight * part(query)
        self.rest[scorer.graph_index.known.answers(query)] = -1e4

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        gate = self.masked_gate(x.new_ones(edge_index.size(1)), edge_index.size(1), x)
        return self.rest + self.weight * self.terms(self.inputs, gate[self.inputs.fact]).total()


def by_gnn_explainer(model: rk.LinkPredictor, facts: list[rk.Fact], fact: rk.Fact) -> list[rk.Fact]:
    config = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}
    explainer = Explainer(
        MaskedNetwork(model, fact), GNNExplainer(), "phenomenon", config, edge_mask_type="object"
    )
    target = torch.tensor([model.graph.entities.index(fact.entities[1])])
    x, edge_index = torch.zeros(model.graph.num_nodes, 1), model.graph.to_pyg().edge_index
    return [
        facts[i] for i in explainer(x, edge_index, target=target).edge_mask.topk(DELETED).indices
    ]


def deletion_rows(run: Trained, with_peer: bool, most: int | None) -> Iterator[list[object]]:
    # Any deletion drops the embeddings, so start without them.
    graph = run.adapted.graph
    model = run.adapted.transfer(graph.with_table(graph.table[:-1]), adapt=False)
    facts, chance = model.graph.facts(), random.Random(0)
    degree = Counter(name for fact in facts for name in fact.entities)
    true_facts = {*facts, *run.test.facts()}
    busy = [fact for fact in run.test.facts() if min(map(degree.get, fact.entities)) > DELETED]
    cases = [fact for fact in busy if leads(model, fact, true_facts)]
    cases = chance.sample(cases, min(most, len(cases))) if most else cases
    choosers: dict[str, Callable[[rk.Fact], list[rk.Fact]]] = {
        "`explain`": lambda fact: model.explain(fact).facts[:DELETED],
        "`GNNExplainer`": lambda fact: by_gnn_explainer(model, facts, fact),
        "Random facts of the two entities": lambda fact: chance.sample(
            [other for other in facts if set(other.entities) & set(fact.entities)], DELETED
        ),
    }
    if not with_peer:
        del choosers["`GNNExplainer`"]
    for name, choose in choosers.items():
        lost, times = [], []
        for fact in cases:
            start = time.process_time()
            deleted = set(choose(fact))
            times.append(time.process_time() - start)
            rest = model.graph.table[torch.tensor([other not in deleted for other in facts])]
            without = model.transfer(model.graph.with_table(rest), adapt=False)
            lost.append(not leads(without, fact, true_facts))
        yield [name, len(cases), f"{mean(lost):.0%}", f"{1e3 * median(times):.0f} ms"]


def planted_rows(method: str, seed: int) -> Iterator[list[object]]:
    """For each fact that a rule produced, where its explanation has that rule and its premises."""
    world = rk.datasets.generate_world()
    model, totals = rk.LinkPredictor(method, seed=seed).fit(world.graph), []
    for rule in world.rules:
        wanted = canonical(rk.Formula.parse(rule.text))
        places = []
        for fact in random.Random(0).sample(rule.facts, min(50, len(rule.facts))):
            why = model.explain(fact)
            listed = [canonical(term.rule) for term in why.rules[:3]]
            paths = [set(path.facts) for path in why.paths[:3]]
            has_premises = set(rule.premises[fact]) in paths
            places.append([listed[:1] == [wanted], wanted in listed, has_premises])
        totals.append([len(rule.facts) * mean(column) for column in zip(*places, strict=True)])
        yield [f"`{rule.text}`", *(f"{count / len(rule.facts):.0%}" for count in totals[-1])]
    produced = sum(len(rule.facts) for rule in world.rules)
    yield ["All facts", *(f"{sum(column) / produced:.0%}" for column in zip(*totals, strict=True))]


def treatment_rows(data: Path, method: str, models: Path | None) -> Iterator[list[object]]:
    """For Hetionet's likeliest new treatments, what their explanations open with."""
    graph = rk.read_facts(data / "hetionet/edges.sif", columns=("source", "metaedge", "target"))
    model = fitted(method, "hetionet", models, graph, target="CtD")
    explained = list(map(model.explain, model.complete(TREATMENTS, relation="CtD")["fact"]))
    with_path = [why for why in explained if why.paths]
    strongest = [why for why in with_path if why.paths[0] == why.reasons[0]]
    yield ["The first reason is a path from the compound to the disease", len(with_path)]
    yield ["That path counts more than any single fact", len(strongest)]


def main() -> None:
    parser = grail_parser(__doc__, ["fb237_v2"])
    parser.add_argument(
        "--table", choices=["deletion", "planted", "treatments"], default="deletion"
    )
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="skip GNNExplainer")
    parser.add_argument("--cases", type=int, help="delete facts for a sample of this many")
    options = parser.parse_args()
    if options.table == "planted":
        header = ["Planted rule", "Leads", "In the first three", "Premises in three paths"]
        return print_table(header, planted_rows(options.method, options.seed))
    if options.table == "treatments":
        header = [f"Of the {TREATMENTS} likeliest new treatments", "Cases"]
        return print_table(header, treatment_rows(options.data, options.method, options.models))
    rows = (
        row
        for split in options.splits
        for row in deletion_rows(Trained(options, split), options.peer, options.cases)
    )
    return print_table(["Deleted facts", "Cases", "Loses first place", "Median CPU time"], rows)
