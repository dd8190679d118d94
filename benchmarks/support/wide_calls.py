"""The rows of the benchmark `wide`. Each prepares its inputs, and returns the call to measure."""

import io
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import refactor_kg as rk
from benchmarks.support.smokers import QUERY
from benchmarks.support.workload import STEPS, Workload
from refactor_kg import cli

Call = Callable[[], object]

EXAMPLES = 1000  # To mine rules on.

_NETWORK, _RULES = rk.models.Pretrained(steps=STEPS), rk.models.Rules(max_examples=EXAMPLES)
PREDICTORS = {
    # The default model's embeddings take no number of steps, so they are left out.
    "hybrid": rk.models.Hybrid(_NETWORK, _RULES, embeddings=None, ram=None),
    "rules": _RULES,
    "query2box": rk.models.Query2Box(steps=STEPS),
    "hypermln": rk.models.HyperMLN(rk.models.RAM(epochs=1), replace(_RULES, max_length=2), 1),
}
RECOMMENDERS = {"affinity": rk.models.Affinity(), "kprn": rk.models.KPRN(steps=STEPS)}
SETTINGS = [
    *(f"--set=network.steps={STEPS}", f"--set=rules.max_examples={EXAMPLES}"),
    *("--set=embeddings=none", "--set=ram=none"),
]


def fitting(w: Workload, name: str) -> Call:
    """The model is kept for the later rows."""
    if name in RECOMMENDERS:
        fit = partial(rk.Recommender(RECOMMENDERS[name]).fit, w.interactions, w.graph)
    else:
        fit = partial(rk.LinkPredictor(PREDICTORS[name]).fit, w.graph)
    return lambda: w.models.update({name: fit()})


def fitted(w: Workload, name: str = "hybrid") -> Any:
    if name not in w.models:
        fitting(w, name)()
    return w.models[name]


def saved(w: Workload, name: str = "hybrid") -> Path:
    if not (path := w.folder / f"{name}.rkg").exists():
        fitted(w, name).save(path)
    return path


def mln(w: Workload) -> rk.MarkovLogicNetwork:
    return rk.MarkovLogicNetwork.read(w.mln_file)


def command(*arguments: object) -> Call:
    """In this process, and so without the start-up, which has rows of its own."""

    def run() -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
            try:
                cli.main([str(argument) for argument in arguments])
            except SystemExit as end:
                if end.code:
                    raise RuntimeError(errors.getvalue()) from None

    return run


def program(*arguments: object) -> str:
    return f"from refactor_kg.cli import main; main({[str(word) for word in arguments]})"


CALLS: dict[str, Callable[[Workload], Call | str]] = {  # Text is the code of a new process.
    "read_facts": lambda w: partial(rk.read_facts, w.facts_file),
    "write_facts": lambda w: partial(
        rk.write_facts, w.graph, w.folder / "written.tsv", overwrite=True
    ),
    "fit": lambda w: fitting(w, "hybrid"),
    "transfer, frozen": lambda w: partial(fitted(w).transfer, w.new_graph, adapt=False),
    "transfer, adapted": lambda w: partial(fitted(w).transfer, w.new_graph),
    "predict, one": lambda w: partial(fitted(w).predict, w.queries[0]),
    "predict, many": lambda w: partial(fitted(w).predict, w.queries),
    "complete, one relation": lambda w: partial(fitted(w).complete, 100, w.rare_relation),
    "explain, missing fact": lambda w: partial(fitted(w).explain, w.missing[0]),
    "explain, known fact": lambda w: partial(fitted(w).explain, w.known),
    "evaluate": lambda w: partial(fitted(w).evaluate, w.test),
    "classify": lambda w: partial(fitted(w).classify, w.missing),
    "query, two hops": lambda w: partial(fitted(w).query, w.two_hops),
    "query, past the hub": lambda w: partial(fitted(w).query, w.past_the_hub),
    "save": lambda w: partial(fitted(w).save, w.folder / "saved.rkg"),
    "load": lambda w: partial(rk.load, saved(w)),
    "mine": lambda w: fitting(w, "rules"),
    "audit, quick": lambda w: partial(rk.audit, w.graph, "quick"),
    "query2box fit": lambda w: fitting(w, "query2box"),
    "query2box query": lambda w: partial(fitted(w, "query2box").query, w.two_hops),
    "hypermln fit": lambda w: fitting(w, "hypermln"),
    "hypermln predict": lambda w: partial(fitted(w, "hypermln").predict, w.queries),
    "mln fit": lambda w: partial(mln(w).fit, w.databases[0], QUERY),
    "mln ground": lambda w: partial(mln(w).ground, w.databases[1], QUERY),
    "mln infer": lambda w: partial(mln(w).infer, w.databases[1], QUERY),
    "mln explain": lambda w: partial(mln(w).explain, "Smokes(P2)", w.databases[1], QUERY),
    "recommender fit": lambda w: fitting(w, "affinity"),
    "recommend, one": lambda w: partial(fitted(w, "affinity").recommend, w.users[0]),
    "recommend, many": lambda w: partial(fitted(w, "affinity").recommend, w.users),
    "kprn fit": lambda w: fitting(w, "kprn"),
    "kprn recommend": lambda w: partial(fitted(w, "kprn").recommend, w.users[0]),
    "command fit": lambda w: command("fit", w.facts_file, "-o", w.folder / "new.rkg", *SETTINGS),
    "command transfer": lambda w: command(
        "transfer", saved(w), w.facts_file, "--no-adapt", "-o", w.folder / "new.rkg"
    ),
    "command predict": lambda w: command("predict", saved(w), w.queries[0]),
    "command complete": lambda w: command("complete", saved(w), "--relation", w.rare_relation),
    "command evaluate": lambda w: command("evaluate", saved(w), w.test_file),
    "command explain": lambda w: command("explain", saved(w), w.missing[0]),
    "command rules": lambda w: command("rules", saved(w)),
    "command query": lambda w: command("query", saved(w), w.two_hops),
    "command infer": lambda w: command(
        "infer",
        w.mln_file,
        w.databases[1],
        "-q",
        ",".join(QUERY),
        "-o",
        w.folder / "found.tsv",
        "--overwrite",
    ),
    "command audit": lambda w: command(
        "audit", w.facts_file, "--max-minutes", 0.001, "-o", w.folder / "report.csv", "--overwrite"
    ),
    "command recommend": lambda w: command("recommend", saved(w, "affinity"), w.users[0]),
    "start-up, --help": lambda _: program("--help"),
    "start-up, import torch_geometric": lambda _: "import torch_geometric",
    "start-up, predict": lambda w: program("predict", saved(w), w.queries[0]),
}
