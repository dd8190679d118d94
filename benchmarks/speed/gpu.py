"""The aims for a GPU: the operation against gather and scatter, training against a dense GNN."""

import torch

import refactor_kg as rk
from benchmarks.speed import kernel
from benchmarks.speed.inductive_speed import EPOCHS, dense_seconds_per_query
from benchmarks.support.arguments import data_parser
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds, finished, seconds
from refactor_kg.default_methods import DEFAULT_METHOD
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.training import ResumableBatches

STEPS_AT_ONCE = 5


def network_seconds_per_query(graph: rk.KnowledgeGraph, device: str) -> float:
    method = rk.models.Conditional()
    network = Recipe.resolve(method, graph, 0).build(graph, device)
    optimizer = network.optimizer()
    losses = network.losses(graph.table, ResumableBatches(torch.Generator()))

    def steps() -> None:
        for _ in range(STEPS_AT_ONCE):
            optimizer.zero_grad()
            (loss := next(losses)).backward()
            loss.item()  # As the training loop does.
            optimizer.step()

    return best_seconds(finished(steps, device))[0] / (STEPS_AT_ONCE * method.batch_size)


def training_rows(data: rk.datasets.GraIL, method: str, device: str) -> list[list[object]]:
    theirs = dense_seconds_per_query(data.train, training=True, device=device)
    ours = network_seconds_per_query(data.train, device)
    rates = [f"{1 / theirs:,.0f}", f"{1 / ours:,.0f}", f"{theirs / ours:.1f}×"]

    predictor = rk.LinkPredictor(method, device=device)
    predictor.fit(data.train, max_minutes=0.02)  # Compiles the kernels.
    ours = seconds(lambda: predictor.fit(data.train, data.valid).transfer(data.new_graph))
    theirs *= EPOCHS * data.train.num_facts
    times = [f"{theirs:.0f} s", f"{ours:.1f} s", f"{theirs / ours:.1f}×"]
    return [["The network's queries per second", *rates], [f"`{method}`: fit + transfer", *times]]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--device", default="cuda", help="cpu times the Numba kernels instead")
    parser.add_argument("--method", default=DEFAULT_METHOD)
    options = parser.parse_args()
    device = options.device
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        parser.error(f"There is no GPU called {device}. To run without one, pass --device cpu.")
    name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"On {name}, with torch {torch.__version__}.")

    print("\nThe operation. The aim on an H100 is 5×.\n")
    graph = rk.read_facts(options.data / "transductive/FB15k-237/train.txt")
    print_table(kernel.HEADER, [kernel.row("FB15k-237", graph, device)])

    print(f"\nTraining on fb237_v1, where the dense GNN takes {EPOCHS} epochs. The aim is 10×.\n")
    data = rk.datasets.GraIL(options.data / "grail", "fb237_v1")
    print_table(["Job", "Dense GNN", "Ours", "Speed"], training_rows(data, options.method, device))
