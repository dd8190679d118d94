"""The ReFactor paper's main experiment: train on fb237_v1, and predict frozen on its new graph."""

from collections.abc import Iterator

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.plain_pyg import PlainGNN, PlainStates
from benchmarks.support.tables import print_table
from refactor_kg.models import ReFactor

METHODS = {
    "No training": ReFactor(steps=0),
    "Plain PyG GNN, 3 layers": PlainGNN(depth=3),
    "ReFactor, 1 layer": ReFactor(depth=1),
    "ReFactor, 2 layers": ReFactor(depth=2),
    "ReFactor, 4 layers (default)": ReFactor(),
    "ReFactor, 8 layers": ReFactor(depth=8),
    "ReFactor, unbounded": ReFactor(depth=None),
}


def rows(
    data: rk.datasets.GraIL, descriptions: dict[str, str], starts: tuple[str, ...]
) -> Iterator[list[object]]:
    plain = data.train, data.new_graph
    features = plain, [graph.with_text(descriptions) for graph in plain]
    test = data.new_valid + data.new_test
    for name in (name for name in METHODS if name.startswith(starts or "")):
        row: list[object] = [name]
        for train, new in features:
            model = (
                rk.LinkPredictor(METHODS[name]).fit(train, data.valid).transfer(new, adapt=False)
            )
            row += model.evaluate(test).mrr, model.evaluate(test, negatives=50).hits_at(10)
        yield row


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("rows", nargs="*", help="only the rows whose names start like these")
    options = parser.parse_args()
    folder = options.data
    rk.models.register(PlainGNN, PlainStates)
    lines = (folder / "text/FB15k-237.tsv").read_text(encoding="utf-8").splitlines()
    descriptions = dict(line.split("\t", 1) for line in lines)
    header = ["Model", "Random: MRR", "Hits@10 of 50", "Text: MRR", "Hits@10 of 50"]
    data = rk.datasets.GraIL(folder / "grail", "fb237_v1")
    print_table(header, rows(data, descriptions, tuple(options.rows)))
