import ast
import pickle
from pathlib import Path

import pytest

import refactor_kg as rk
from refactor_kg import errors
from refactor_kg.errors import InputError, Problem, Remedy

KINDS = [k for k in vars(errors).values() if isinstance(k, type) and issubclass(k, Problem)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickled_problem_keeps_its_message_and_remedies(kind):
    copy = pickle.loads(pickle.dumps(kind("Wrong.", Remedy.SEP, Remedy.NARY)))
    assert (type(copy), str(copy), copy.remedies) == (kind, "Wrong.", (Remedy.SEP, Remedy.NARY))


def test_remedies_survive_added_context(tmp_path):
    (path := tmp_path / "facts.jsonl").write_text('["a", "r", "b", "c"]\n')
    with pytest.raises(InputError, match=r"line 1: .* Options go to rk.read_facts") as caught:
        rk.LinkPredictor().fit(path)
    assert set(caught.value.remedies) == {Remedy.NARY, Remedy.COLUMNS}


def test_only_an_option_brings_advice_on_options(tmp_path):
    with pytest.raises(InputError) as caught:
        rk.LinkPredictor().fit(tmp_path / "sep=.tsv")
    assert not caught.value.remedies and "Options go to" not in str(caught.value)


@pytest.mark.parametrize("folder", ["facts", "tables", "io", "tasks"])
def test_a_message_that_spells_out_an_option_carries_it(folder):
    for path in (Path(rk.__file__).parent / folder).rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            name = isinstance(call, ast.Call) and ast.unparse(call.func)
            if name and name.endswith(("Error", ".warn", ".refuse")):
                parts = (part for part in ast.walk(call) if isinstance(part, ast.Constant))
                text, source = " ".join(str(part.value) for part in parts), ast.unparse(call)
                for remedy in Remedy:
                    if remedy.value in text:
                        assert str(remedy) in source or "*remedies" in source, path
