import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.errors import InputError, ModelFileError, NotFittedError, UnknownNameError
from refactor_kg.training.progress import Reporter

NAMES = list(rk.models.RECOMMENDERS)
METHODS = [
    "affinity",
    rk.models.KPRN(steps=60),
    rk.models.PGPR(16, 16, batch_size=8, embedding_steps=40, steps=10),
    rk.models.RippleNet(facts=8, steps=60),
]
QUICK = [
    "affinity",
    rk.models.KPRN(steps=2, batch_size=4),
    rk.models.PGPR(4, 4, batch_size=2, embedding_steps=1, steps=1),
    rk.models.RippleNet(4, facts=2, steps=1),
]
# Four directors with seven films each. A user has four of one director's first six.
FACTS = [(f"film{i}", "directed_by", f"director{i % 4}") for i in range(28)]
FACTS += [(f"director{i}", "born_in", f"town{i}") for i in range(4)]
PAIRS = [
    (f"fan{u}", f"film{u % 4 + 4 * i}")
    for u in range(40)
    for i in np.random.default_rng(u).choice(6, 4, replace=False)
]
FIRST_DIRECTORS = {f"film{i}" for i in range(0, 28, 4)}


@pytest.fixture(scope="module", params=METHODS, ids=NAMES)
def shop(request):
    return rk.Recommender(request.param).fit(pd.DataFrame(PAIRS, columns=["user", "item"]), FACTS)


def test_it_finds_the_planted_taste_and_the_film_that_nobody_has(shop):
    best = shop.recommend("fan0", k=3)
    assert list(best) == ["item", "score", "path"]
    assert set(best["item"]) == FIRST_DIRECTORS - {item for user, item in PAIRS if user == "fan0"}
    path = best.set_index("item")["path"]["film24"]
    assert path.startswith("User fan0 has film")
    assert path.endswith("is directed by director0, and film24 is directed by director0.")


def test_a_new_user_needs_no_training_and_changes_nothing(shop):
    before = shop.recommend("fan0")
    best = shop.recommend(history=["film0", "film4", "film0"], k=5)
    assert set(best["item"]) == FIRST_DIRECTORS - {"film0", "film4"}
    assert shop.recommend(history=["film0"])["path"][0].startswith("The user has film0")
    with pytest.raises(UnknownNameError, match=r"user 'zoe'.*give no name"):
        shop.recommend("zoe", history=["film0"])
    assert "No path" in shop.recommend(history=[])["path"][0]
    assert before["item"][0] not in set(shop.recommend("fan0", history=before["item"][:1])["item"])
    assert shop.recommend("fan0").equals(before)
    assert "zoe" not in shop.users


def test_no_path_names_another_user(shop):
    plain, named = (shop.recommend("fan0", k=30, name_users=flag) for flag in (False, True))
    assert plain["score"].equals(named["score"])
    assert set(plain["path"].str.findall(r"fan\d+").sum()) == {"fan0"}


def test_fit_takes_the_rows_that_count_and_scores_takes_all():
    frame = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "y"], "rating": [5, 1, 4]})
    with pytest.raises(InputError, match="rating>=4"):
        rk.Recommender().fit(frame)
    shop = rk.Recommender().fit(frame, keep="rating>=4")
    assert list(shop.recommend("a")["item"]) == ["y"]
    assert shop.scores(frame).shape == (3,)


def test_a_user_without_items_gets_the_most_popular_ones(shop):
    counts = pd.Series([item for _, item in PAIRS]).value_counts()
    assert list(counts[shop.recommend(history=[], k=5)["item"]]) == list(counts[:5])


def test_scores_agree_with_recommend_in_any_order(shop):
    best = shop.recommend(["fan1", "fan2"], k=30, paths=False).sample(frac=1, random_state=0)
    assert list(best) == ["user", "item", "score"]
    assert shop.scores(best[["user", "item"]]).tolist() == pytest.approx(list(best["score"]), 1e-4)
    assert shop.scores([]).shape == (0,)
    assert shop.scores([PAIRS[0], ("fan0", "town1")]).isfinite().all()


def test_a_saved_model_is_the_same(shop, tmp_path):
    shop.save(tmp_path / "shop.rkg")
    loaded = rk.load(tmp_path / "shop.rkg")
    assert (repr(loaded), loaded.method) == (repr(shop), shop.method)
    for options in ({"user": ["fan0", "fan5"]}, {"history": ["film1"]}):
        assert loaded.recommend(**options).equals(shop.recommend(**options))


def test_each_loader_refuses_the_other_kind(shop, tmp_path):
    from refactor_kg.tasks.link_prediction import predictor
    from refactor_kg.tasks.recommend import recommender

    shop.save(tmp_path / "shop.rkg")
    rk.LinkPredictor(rk.models.DistMult(channels=4, epochs=1)).fit(FACTS).save(tmp_path / "l.rkg")
    with pytest.raises(ModelFileError, match="holds a recommender, not a link predictor"):
        predictor.load(tmp_path / "shop.rkg")
    with pytest.raises(ModelFileError, match="holds a link predictor, not a recommender"):
        recommender.load(tmp_path / "l.rkg")


def test_mistakes_get_clear_errors(shop):
    with pytest.raises(UnknownNameError, match=r"user 'fan00'.*'fan0'.*history="):
        shop.recommend("fan00")
    with pytest.raises(UnknownNameError, match="item 'director0'"):
        shop.recommend(history=["director0"])
    with pytest.raises(UnknownNameError, match="item 'flim1'"):
        shop.scores([("fan0", "flim1")])
    for options in ({}, {"user": "fan0", "k": 0}, {"history": "film0"}):
        with pytest.raises(InputError):
            shop.recommend(**options)


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(NotFittedError):
        rk.Recommender().recommend("fan0")
    with pytest.raises(UnknownNameError, match="affinity, kprn"):
        rk.Recommender("hybrid")
    with pytest.raises(InputError, match="give it to Recommender"):
        rk.LinkPredictor(rk.models.KPRN()).fit(FACTS)
    with pytest.raises(UnknownNameError, match="give it to Recommender"):
        rk.LinkPredictor("kprn")
    with pytest.raises(InputError, match="none of the items"):
        rk.Recommender().fit([pair[::-1] for pair in PAIRS], FACTS)
    with pytest.raises(InputError, match="only triples"):
        rk.Recommender().fit(PAIRS, ["cast(film0, ann, hero)"])
    with pytest.raises(InputError, match="at least one"):
        rk.Recommender().fit([], FACTS)


def test_items_are_those_listed_or_those_that_the_graph_treats_alike():
    films = {f"film{i}" for i in range(28)}
    rare = [("film0", "based_on", "film1"), ("film2", "based_on", "a novel")]
    assert set(rk.Recommender().fit(PAIRS, FACTS + rare).items) == films
    taken = {item for _, item in PAIRS}
    with pytest.warns(UserWarning, match="'flim27'. Did you mean 'film27'"):
        listed = rk.Recommender().fit(PAIRS, FACTS, items=["film26", "flim27"])
    assert set(listed.items) == taken | {"film26", "flim27"}
    assert set(rk.Recommender().fit(PAIRS).items) == taken


@pytest.mark.parametrize("method", QUICK)
def test_users_named_like_entities_get_the_same_scores(method):
    alias = {f"fan{i}": name for i, name in enumerate(["film1", "director2", "u:film1"])}
    renamed = [(alias.get(user, user), item) for user, item in PAIRS]
    state = torch.get_rng_state()
    plain, clashing = (rk.Recommender(method).fit(pairs, FACTS) for pairs in (PAIRS, renamed))
    assert torch.equal(state, torch.get_rng_state())
    expected = plain.recommend("fan0", paths=False)
    assert clashing.recommend("film1", paths=False).equals(expected)


@pytest.mark.parametrize("method", NAMES)
def test_the_clock_and_ctrl_c_end_training(method, ctrl_c, monkeypatch):
    timed = rk.Recommender(method).fit(PAIRS, FACTS, max_minutes=1e-9)
    assert timed.history.stopped_by == "max_minutes"
    calls, advance_to = [], Reporter.advance_to

    def interrupted(reporter, progress):
        calls.append(progress)
        if len(calls) == 5:
            ctrl_c()
        advance_to(reporter, progress)

    monkeypatch.setattr(Reporter, "advance_to", interrupted)
    monkeypatch.setattr("refactor_kg.models.recommending.affinity._USERS_AT_ONCE", 1)
    stopped = rk.Recommender(method).fit(PAIRS, FACTS)
    assert stopped.history.stopped_by == "interrupt"
    assert len(stopped.recommend("fan0")) == len(timed.recommend("fan0")) == 10


names = st.sampled_from("abcdefg")


@pytest.mark.parametrize("method", QUICK)
@settings(max_examples=25)
@given(
    st.lists(st.tuples(names, names), min_size=1, max_size=20),
    st.lists(st.tuples(names, st.sampled_from(["has", "tag"]), names), max_size=8),
)
def test_any_small_shop_lists_exactly_the_items_that_a_user_lacks(method, pairs, facts):
    facts = facts and [*facts, (pairs[0][1], "tag", "x")]
    shop = rk.Recommender(method).fit(rk.read_interactions(pairs, (0, 1)), facts, items=())
    for user in shop.users:
        best = shop.recommend(user, k=99)
        lacking = {item for _, item in pairs} - {item for name, item in pairs if name == user}
        assert sorted(best["item"]) == sorted(lacking)
        assert best["score"].is_monotonic_decreasing
        assert best["score"].abs().lt(1e3).all()
    assert shop.scores(pairs).abs().lt(1e3).all()


def saved(path, rows):
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    return path


CATALOGUE = [("title", "director", "genre")]
CATALOGUE += [(f"film{i}", f"director{i % 4}", f"genre{i % 3}") for i in range(28)]


def test_a_catalogue_is_not_taken_for_triples(tmp_path):
    frame = pd.DataFrame(CATALOGUE[1:], columns=CATALOGUE[0])
    frame.to_parquet(tmp_path / "c.parquet")
    files = saved(tmp_path / "a.csv", CATALOGUE[:4]), saved(tmp_path / "b.csv", CATALOGUE[1:])
    for graph in (*files, frame, tmp_path / "c.parquet"):
        with pytest.raises(InputError, match=r"like a catalogue.*from_table"):
            rk.Recommender().fit(PAIRS, graph)
    assert rk.Recommender().fit(PAIRS, rk.read_facts(files[1], columns=(0, 1, 2))).items


def test_sparse_triples_are_not_taken_for_a_catalogue(tmp_path):
    facts = [("film0", "genre", "horror"), ("film1", "directed_by", "Scott")]
    headed = [("head", "relation", "tail"), ("film99", "sequel_of", "film98"), *facts]
    files = saved(tmp_path / "a.csv", facts), saved(tmp_path / "b.csv", headed)
    for graph in (*files, pd.DataFrame(facts), pd.DataFrame(FACTS, columns=["a", "b", "c"])):
        assert "film1" in rk.Recommender().fit(PAIRS, graph).items


def test_the_graph_gives_an_unknown_header_away(tmp_path):
    pairs = [(f"fan {'abcdefgh'[i % 8]}", f"film {'abc'[i % 3]}") for i in range(12)]
    facts = [(f"film {letter}", "genre", "horror") for letter in "abc"]
    path = saved(tmp_path / "likes.csv", [("Kunde", "Artikel"), *pairs])
    with pytest.raises(InputError, match=r"line 1.*may be a header.*header=True.*graph lacks"):
        rk.Recommender().fit(path, facts)
    for columns, is_item in ((("Kunde", "Artikel"), False), ((0, 1), True)):
        shop = rk.Recommender().fit(rk.read_interactions(path, columns), facts)
        assert ("Artikel" in shop.items) == is_item
    assert "Up" in rk.Recommender().fit(saved(path, [("fan a", "Up"), *pairs]), facts).items


def test_a_user_named_like_an_item_does_not_hide_swapped_columns():
    swapped = [pair[::-1] for pair in [*PAIRS, ("film5", "film0")]]
    with pytest.raises(InputError, match=r"swapped.*24 of the 24 users.*columns=\(1, 0\)"):
        rk.Recommender().fit(swapped, FACTS)
    for columns, user in (((1, 0), "fan0"), ((0, 1), "film0")):
        assert user in rk.Recommender().fit(rk.read_interactions(swapped, columns), FACTS).users


def test_kprn_follows_paths_in_a_shop_too_small_to_learn_from():
    pairs = [("ann", "Alien"), ("bob", "Alien"), ("bob", "Heat"), ("cy", "Up")]
    facts = [("Alien", "directed_by", "Scott"), ("Legend", "directed_by", "Scott")]
    best = rk.Recommender("kprn").fit(pairs, facts).recommend("ann").set_index("item")
    assert list(best.index[best["path"].str.startswith("No path")]) == ["Up"]
    assert best["score"][["Heat", "Legend"]].min() > best["score"]["Up"] + 0.1


def test_a_path_quotes_names_that_have_commas(caplog):
    caplog.set_level("INFO", "refactor_kg")
    facts = [("I, Robot", "directed_by", "Proyas"), ("Crow", "directed_by", "Proyas")]
    shop = rk.Recommender().fit([("Lee, Ann", "I, Robot")], facts)
    assert shop.recommend("Lee, Ann")["path"][0].startswith(
        'User "Lee, Ann" has "I, Robot", "I, Robot" is directed by Proyas'
    )
    assert "Items: 2. Without interactions: 1. Without facts: 0." in caplog.messages


def test_last_fm(real_data):
    frame = pd.read_csv(real_data / "lastfm/interactions.tsv", sep="\t")
    test = frame.groupby("user").sample(random_state=0)[:500]
    shop = rk.Recommender().fit(frame.drop(test.index), real_data / "lastfm/kg.txt")
    assert set(shop.items) <= set(frame["item"])
    best = shop.recommend([user for user in test["user"] if user in shop.users], paths=False)
    assert len(best.merge(test)) / len(test) > 0.22
