"""Every option of every method refuses a value of the wrong type, when the method is made."""

import dataclasses
import json
import math

import pytest

from refactor_kg import models
from refactor_kg.errors import InputError, UnknownNameError

KINDS = {**models.METHODS, **models.RECOMMENDERS}
OPTIONS = [(name, field.name) for name, kind in KINDS.items() for field in dataclasses.fields(kind)]
NAME_A_MODEL = {("neuran", "embedding"), ("pyg", "model"), ("hypermln", "embeddings")}
TAKE_NONE = {
    "conditional": "depth max_pairs max_facts steps sampled",
    "hybrid": "embeddings ram",
    "pretrained": "depth max_pairs max_facts steps sampled weights role_vectors config",
    "hypergraph": "steps sparse",
    "rules": "max_length sampled",
    "refactor": "depth channels step_size n3 global_term learning_rate steps sparse seed",
    **dict.fromkeys(["distmult", "complex"], "n3 epochs sampled sparse"),
    **dict.fromkeys(["transe", "transh", "neuran", "pyg"], "epochs"),
    **dict.fromkeys(["ram", "hype"], "epochs sparse"),
    **dict.fromkeys(["query2box", "kprn", "ripplenet"], "steps"),
    "pgpr": "embedding_steps steps",
}


@pytest.mark.parametrize(("name", "option"), OPTIONS)
def test_a_value_of_the_wrong_type_is_refused(name, option):
    kind = KINDS[name]
    default, wrong = getattr(kind(), option), ["8", b"8", [8], -1, math.nan, math.inf]
    if option in TAKE_NONE.get(name, "").split():
        kind(**{option: None})
    else:
        wrong.append(None)
    if option not in ("sampled", "sparse", "learn_weights", "role_vectors"):
        wrong += [True, False]
    if (name, option) == ("pretrained", "weights"):  # It is a file's name.
        wrong.remove("8")
    if option != "arguments":
        wrong.append({"size": 8})
    if not isinstance(default, float):
        wrong += [4.0, 4.5]
    for value in wrong:
        is_name = value == "8" and (name, option) in NAME_A_MODEL
        with pytest.raises(UnknownNameError if is_name else InputError):
            kind(**{option: value})
            pytest.fail(f"{value!r} was accepted")


def test_the_error_names_the_option_and_what_it_takes():
    with pytest.raises(InputError, match="channels must be an integer, 1 or more, not None"):
        models.Conditional(channels=None)


@pytest.mark.parametrize(
    "method", [*(kind() for kind in KINDS.values()), models.Hybrid(models.Conditional(depth=2))]
)
def test_a_methods_options_make_it_again(method):
    assert type(method)(**json.loads(json.dumps(method.options()))) == method
