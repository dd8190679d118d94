import pytest

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.cli.settings import configured_method


def test_a_setting_can_choose_a_part_and_another_change_it():
    method = configured_method("hypermln", ["embeddings.channels=8", "embeddings=hype", "rounds=1"])
    assert method == models.HyperMLN(models.HypE(channels=8), rounds=1)


def test_a_part_that_is_left_out_has_no_settings():
    with pytest.raises(rk.RefactorKGError, match="has the names"):
        configured_method("hybrid", ["embeddings=none", "embeddings.channels=8"])


def test_text_within_a_value_keeps_its_case():
    method = configured_method("pyg", ['arguments={"Norm": "L1"}', "epochs=None"])
    assert (method.arguments, method.epochs) == ({"Norm": "L1"}, None)
