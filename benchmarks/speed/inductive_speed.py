"""Training and ranking on fb237_v1, against a dense conditional GNN in plain PyG."""

import torch
from torch.nn.functional import cross_entropy

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.plain_pyg import DenseConditionalGNN
from benchmarks.support.splits import slot_queries
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds, finished, seconds
from refactor_kg.default_methods import DEFAULT_METHOD
from refactor_kg.models.base.edges import source_and_type

BATCH_SIZE, EPOCHS = 16, 20  # NBFNet trains for 20 epochs, of one query per fact.


def dense_seconds_per_query(graph: rk.KnowledgeGraph, training: bool, device: str = "cpu") -> float:
    model = DenseConditionalGNN(graph).to(device)
    model.edges = [ids.to(device) for ids in model.edges]
    optimizer = torch.optim.Adam(model.parameters())
    queries = graph.table.queries(torch.randint(2 * graph.num_facts, (BATCH_SIZE,))).to(device)

    @torch.set_grad_enabled(training)
    def step() -> None:
        scores = model(*source_and_type(queries))
        if training:
            optimizer.zero_grad()
            cross_entropy(scores, queries.answer).backward()
            optimizer.step()

    return best_seconds(finished(step, device))[0] / BATCH_SIZE


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--method", default=DEFAULT_METHOD)
    options = parser.parse_args()
    data, models = rk.datasets.GraIL(options.data / "grail", "fb237_v1"), []
    rk.LinkPredictor(options.method).fit(data.train, max_minutes=0.02)  # Compiles the kernels.
    predictor = rk.LinkPredictor(options.method)
    ours = seconds(
        lambda: models.append(predictor.fit(data.train, data.valid).transfer(data.new_graph))
    )
    theirs = EPOCHS * data.train.num_facts * dense_seconds_per_query(data.train, training=True)
    rows = [["`fit` + `transfer`", f"{theirs:.0f} s", f"{ours:.1f} s", f"{theirs / ours:.0f}×"]]

    queries = slot_queries(data.new_valid + data.new_test)
    if predictor.method.is_pretrained:
        path, fresh = (
            options.data / "grail/fb237_v1_ind/train.txt",
            rk.LinkPredictor(options.method),
        )
        ours = best_seconds(lambda: fresh.fit(rk.read_facts(path), adapt=False).scores(queries))[0]
        times = f"{theirs:.0f} s", f"{ours:.2f} s", f"{theirs / ours:,.0f}×"
        rows.append(["At once: read, count and score all test queries", *times])

    ours = best_seconds(lambda: models[0].scores(queries))[0] / len(queries)
    theirs = dense_seconds_per_query(data.new_graph, training=False)
    rows.append(
        ["`scores`, per second", f"{1 / theirs:,.0f}", f"{1 / ours:,.0f}", f"{theirs / ours:.0f}×"]
    )
    print_table(["Job", "Dense GNN", f"`{options.method}`", "Speed"], rows)
