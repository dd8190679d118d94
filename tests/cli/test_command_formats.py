import pandas as pd
import pytest

import refactor_kg as rk
from refactor_kg.cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def test_commands_read_and_write_the_other_formats(tmp_path, capsys):
    facts, model = tmp_path / "facts.ttl", tmp_path / "model.rkg"
    rk.write_facts(rk.datasets.generate_world(8).graph, facts)
    assert not run("fit", facts, "-o", model, "--method", "distmult", "--max-minutes", 0.005)
    expected = rk.load(model).complete(5)
    for name in ("new.parquet", "new.nt.gz", "new.tsv.gz"):
        assert not run("complete", model, "-k", 5, "-o", tmp_path / name)
        assert rk.read_facts(tmp_path / name).facts() == list(expected.fact)
    assert pd.read_parquet(tmp_path / "new.parquet").probability.equals(expected.probability)
    assert run("predict", model, "lives_in(?, ?)", "-o", tmp_path / "answers.nt")
    assert "must end in" in capsys.readouterr().err
    assert run("fit", tmp_path / "new.parquet", "-o", facts)
    assert "would be lost" in capsys.readouterr().err
