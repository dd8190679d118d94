"""How well `audit` finds false facts (NeuRAN's, type-correct or hard ones), and corrects them."""

import random
import time
from collections.abc import Iterator
from pathlib import Path

import refactor_kg as rk
from benchmarks.support.arguments import data_parser
from benchmarks.support.noise import (
    NOISE_FILES,
    Noisy,
    detection,
    with_noise_file,
    with_type_correct_noise,
)
from benchmarks.support.tables import print_table


def from_files(data: Path) -> Iterator[tuple[str, Noisy]]:
    for name in NOISE_FILES:
        yield f"{name.replace(':', ', ')}%", with_noise_file(data, name)


def type_correct(data: Path) -> Iterator[tuple[str, Noisy]]:
    clean = rk.read_facts(data / "grail" / "fb237_v2" / "train.txt")
    for percent in (10, 20, 40):
        yield f"fb237_v2, {percent}%", with_type_correct_noise(clean, percent)
    yield "fb237_v2, 10% replaced", with_type_correct_noise(clean, 10, replacing=True)
    clean = rk.read_facts(data / "nary" / "JF17K" / "train.txt", layout="nary")
    yield "JF17K, 10%", with_type_correct_noise(clean, 10)


def hard(data: Path) -> Iterator[tuple[str, Noisy]]:
    folder = data / "transductive" / "CoDEx-S"
    false = random.Random(0).sample(rk.read_facts(folder / "test_negatives.txt").facts(), 300)
    yield "CoDEx-S, 300 hard negatives", (rk.read_facts(folder / "train.txt") + false, set(false))


def restored(data: Path, method: str) -> list[object]:
    """300 facts of CoDEx-S get any entity in one slot, and 300 another filler of the role."""
    facts = rk.read_facts(data / "transductive" / "CoDEx-S" / "train.txt").facts()
    draw, true = random.Random(0), set(facts)
    names = sorted({name for fact in facts for name in fact.entities})
    kinds: list[dict[rk.Fact, rk.Fact]] = [{}, {}]
    for fact in draw.sample(facts, len(facts)):
        if (is_typed := len(kinds[0]) == 300) and len(kinds[1]) == 300:
            break
        entities, slot = list(fact.entities), draw.randrange(2)
        fillers = [other.entities[slot] for other in facts if other.relation == fact.relation]
        entities[slot] = draw.choice(fillers if is_typed else names)
        if (false := rk.Fact(fact.relation, *entities)) not in true:
            kinds[is_typed][false] = fact
    source_of = kinds[0] | kinds[1]
    gone, start = set(source_of.values()), time.process_time()
    noisy = [*(fact for fact in facts if fact not in gone), *source_of]
    report = rk.audit(noisy, method, corrections=True)
    correction = dict(zip(report["fact"], report["correction"], strict=True))
    shares = [sum(correction[f] == source for f, source in kind.items()) / 300 for kind in kinds]
    return [f"`{method}`", *shares, f"{time.process_time() - start:.0f} s"]


def row(name: str, noisy: Noisy, method: str) -> list[object]:
    start = time.process_time()
    report = rk.audit(noisy[0], method)
    seconds = f"{time.process_time() - start:.0f} s"
    return [name, f"`{method}`", *detection(report["fact"], report["suspicion"], noisy[1]), seconds]


def main() -> None:
    tables = {"files": from_files, "type-correct": type_correct, "hard": hard}
    parser = data_parser(__doc__)
    parser.add_argument("--noise", choices=tables, default="files")
    parser.add_argument("--methods", nargs="+", default=["hybrid"])
    parser.add_argument("--corrections", action="store_true", help="Measure those instead.")
    options = parser.parse_args()
    if options.corrections:
        header = ["Method", "Restored: any entity", "Restored: a filler of the role", "CPU time"]
        print_table(header, (restored(options.data, method) for method in options.methods))
        return
    rows = (
        row(name, noisy, method)
        for name, noisy in tables[options.noise](options.data)
        for method in options.methods
        if method in ("hybrid", "quick") or (noisy[0].arity == 2).all()
    )
    print_table(["Noise", "Method", "ROC AUC", "Precision", "CPU time"], rows)
