import pickle
from collections.abc import Sequence

import pytest
import torch

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts import Vocabulary

NAMES = ["Ada Lovelace", "Jos\u00e9", "007", "7"]


@pytest.fixture
def vocabulary():
    return Vocabulary(NAMES, "entity")


def test_names_and_ids(vocabulary):
    assert list(vocabulary) == NAMES
    assert (len(vocabulary), vocabulary[2], vocabulary.index("7")) == (4, "007", 3)
    assert " Jose\u0301" in vocabulary
    assert vocabulary.ids(["7", "nobody", "Jose\u0301 "]).tolist() == [3, -1, 1]
    assert vocabulary.names(torch.tensor([3, 0])) == ["7", "Ada Lovelace"]
    assert not isinstance(vocabulary, Sequence)


def test_equality_depends_on_order(vocabulary):
    assert pickle.loads(pickle.dumps(vocabulary)) == vocabulary
    assert Vocabulary(NAMES[::-1], "entity") != vocabulary


def test_an_unknown_id_never_passes_for_the_last_name(vocabulary):
    with pytest.raises(InputError):
        vocabulary.names(vocabulary.ids(["nobody"]))


def test_repeated_names_are_refused():
    with pytest.raises(InputError, match="'a' is listed twice"):
        Vocabulary(["a", "b", " a"], "entity")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("ada lovelcae", "Ada Lovelace"), ("Ada", "Ada Lovelace"), ("entiyt_18765", "entity_18765")],
)
def test_near_names_are_suggested_among_many(typed, meant):
    vocabulary = Vocabulary([*(f"entity_{i}" for i in range(20_000)), *NAMES], "entity")
    with pytest.raises(UnknownNameError, match=f"'{typed}'. Did you mean '{meant}'"):
        vocabulary.index(typed)


def test_hashes_never_change():
    # From `printf NAME | b2sum -l 64`.
    digests = {"ada": "15b0da4321160527", "北京": "94b75e301ebde866"}
    expected = [int.from_bytes(bytes.fromhex(d), "little", signed=True) for d in digests.values()]
    assert Vocabulary(digests, "entity").hashes().tolist() == expected


@pytest.mark.parametrize(
    "other", [NAMES[:2], NAMES, [*NAMES, "new"], ["new", "7"], NAMES[::-1], []]
)
def test_another_vocabulary_counts_as_its_names(vocabulary, other):
    longer = vocabulary.extended(Vocabulary(other, "entity"))
    assert longer == list(dict.fromkeys(NAMES + other))
    assert [longer.index(name) for name in longer] == list(range(len(longer)))
    assert torch.equal(vocabulary.ids(Vocabulary(other, "entity")), vocabulary.ids(other))
    assert vocabulary == NAMES


def test_every_spelling_of_a_near_name_is_suggested():
    with pytest.raises(UnknownNameError, match="'région' or 'Région'"):
        Vocabulary(["région", "Région", "grape"], "relation").index("region")
