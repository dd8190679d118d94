"""ComplEx with 128 complex dimensions on CoDEx-S, here and in PyKEEN (the `bench` extra).

Both train on every distinct query with reciprocal relations, all entities as candidates,
cross-entropy, AdaGrad and 256 queries a batch. Only ours pays for a regulariser and validation.
"""

import logging

import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import ComplEx
from pykeen.training import LCWATrainingLoop
from pykeen.triples import TriplesFactory

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.splits import read_splits
from benchmarks.support.tables import print_table
from benchmarks.support.timing import best_seconds

EPOCHS, BATCH_SIZE = 15, 256


def main() -> None:
    logging.getLogger("pykeen").setLevel(logging.ERROR)
    folder = data_parser(__doc__).parse_args().data / "transductive/CoDEx-S"
    train, valid, test = read_splits(folder)
    ours = rk.LinkPredictor(rk.models.ComplEx(channels=256, batch_size=BATCH_SIZE, epochs=EPOCHS))

    triples = TriplesFactory.from_path(folder / "train.txt", create_inverse_triples=True)
    names = {"entity_to_id": triples.entity_to_id, "relation_to_id": triples.relation_to_id}
    their_valid, their_test = (
        TriplesFactory.from_path(folder / name, **names).mapped_triples
        for name in ("valid.txt", "test.txt")
    )
    theirs = ComplEx(triples_factory=triples, embedding_dim=128, loss="crossentropy", random_seed=0)
    for part in (*theirs.entity_representations, *theirs.relation_representations):
        part.regularizer = None

    def train_theirs() -> None:  # A loop that has finished would return at once.
        optimizer = torch.optim.Adagrad(theirs.parameters(), 0.1)
        loop = LCWATrainingLoop(
            model=theirs,
            triples_factory=triples,
            optimizer=optimizer,
            automatic_memory_optimization=False,
        )
        loop.train(triples, EPOCHS, BATCH_SIZE, use_tqdm=False)

    fitting = best_seconds(
        train_theirs,
        lambda: ours.fit(train, valid),
        repeats=1,
    )
    known = [triples.mapped_triples, their_valid]
    ranking = best_seconds(
        lambda: RankBasedEvaluator().evaluate(
            theirs, their_test, BATCH_SIZE, use_tqdm=False, additional_filter_triples=known
        ),
        lambda: ours.evaluate(test),
    )
    times = {"Training epoch": [time / EPOCHS for time in fitting], "Filtered evaluation": ranking}
    rows = [[job, f"{a:.2f} s", f"{b:.3f} s", f"{a / b:.1f}×"] for job, (a, b) in times.items()]
    print_table(["Job", "PyKEEN", "refactor_kg", "Speed"], rows)
