"""Drug repurposing on Hetionet: fitting for treatments, beside degree-weighted paths."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from refactor_kg.evaluation.ranking import rank_answers
from refactor_kg.facts import FactTable
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph.type_ban import TypeBan
from refactor_kg.tasks.link_prediction.typed_ranking import TypedRanker

TREATS, DAMPING = "CtD", 0.4


class DegreeWeightedPaths:
    """Six kinds of path from a compound to a disease, each path damped by its entities' degrees."""

    device, queries_at_once = torch.device("cpu"), 2**12

    def __init__(self, graph: rk.KnowledgeGraph) -> None:
        self.graph, self.num_entities = graph, graph.num_nodes
        treats, binds, includes = map(self._links, (TREATS, "CbG", "PCiC"))
        counts = [
            binds @ self._links("DaG").T,
            _without_loops(binds @ binds.T) @ treats,
            self._links("CrC", both_ways=True) @ treats,
            _without_loops(includes.T @ includes) @ treats,
            treats @ self._links("DrD", both_ways=True),
            _without_loops(treats @ treats.T) @ treats,
        ]
        kind = np.array([graph.types[name] for name in graph.entities])
        pairs = np.ix_(kind == "Compound", kind == "Disease")
        is_unknown = treats[pairs].toarray() == 0
        self.scores = sum(
            (count / count[pairs].toarray()[is_unknown].std()).arcsinh()
            for count in map(sparse.csr_array, counts)
        )

    def __call__(self, queries: Queries) -> Tensor:
        given = queries.given.amax(1).numpy()
        compounds, diseases = self.scores.T.tocsr()[given].toarray(), self.scores[given].toarray()
        return torch.from_numpy(np.where(queries.position[:, None] == 0, compounds, diseases))

    def _links(self, relation: str, both_ways: bool = False) -> sparse.csr_array:
        table = self.graph.table
        ends = table[table.relation == self.graph.relations.index(relation)].rows().numpy().T
        links = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (self.num_entities,) * 2)
        links = links + links.T if both_ways else links
        rows, columns = (sparse.diags_array(links.sum(n).clip(1) ** -DAMPING) for n in (1, 0))
        return rows @ links @ columns


def _without_loops(paths: sparse.csr_array) -> sparse.csr_array:
    return paths - sparse.diags_array(paths.diagonal())


def paths_mrr(graph: rk.KnowledgeGraph, test: rk.KnowledgeGraph) -> float:
    facts, ranker = graph.encode(test), TypedRanker(DegreeWeightedPaths(graph), TypeBan(graph))
    known = AnswerIndex(FactTable.cat([graph.table, facts]))
    return float(rank_answers(ranker, facts.queries(), known).reciprocal().mean())


def measure(whole: rk.KnowledgeGraph, test: rk.KnowledgeGraph) -> list[float]:
    graph, start = whole - test, time.process_time()
    model = rk.LinkPredictor().fit(graph, target=TREATS)
    seconds, result = time.process_time() - start, model.evaluate(test)
    at_once = rk.LinkPredictor().fit(graph, adapt=False).evaluate(test)
    others = result.baseline_mrr, paths_mrr(graph, test), at_once.mrr
    return [*others, result.mrr, result.auroc, seconds]


def rows(folder: Path, chosen: list[int]) -> Iterator[list[object]]:
    whole = rk.read_facts(folder / "edges.sif", entities=folder / "nodes.tsv")
    folds, found = pd.read_csv(folder / "folds.tsv", sep="\t"), []
    for fold in chosen:
        test = folds.loc[folds["fold"] == fold, ["source", "metaedge", "target"]]
        found.append(measure(whole, rk.KnowledgeGraph.from_facts(map(tuple, test.to_numpy()))))
        yield [fold, *found[-1][:-1], f"{found[-1][-1]:.0f} s"]
    *figures, seconds = map(mean, zip(*found, strict=True))
    yield ["mean", *figures, f"{seconds:.0f} s"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--folds", nargs="+", type=int, default=list(range(5)))
    options = parser.parse_args()
    header = ["Fold", "Popularity", "Six paths", "At once", "With `target`", "Its AUROC"]
    print_table([*header, "Its `fit`, CPU time"], rows(options.data / "hetionet", options.folds))
