from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.facts import FactTable
from refactor_kg.ops.walks.links import Links, Steps
from refactor_kg.ops.walks.paths import LinksByFact, PathSampler, spread

NODES = 6
node = st.integers(0, NODES - 1)
graphs = st.lists(st.tuples(node, st.integers(0, 1), node), min_size=1, max_size=9, unique=True)
start_sets = st.lists(node, min_size=1, max_size=3, unique=True)


def links_of(triples):
    rows = torch.tensor(triples)
    rows = rows[rows[:, 0] != rows[:, 2]]
    return Links.of(
        FactTable.from_rows(rows[:, 1], rows[:, ::2]), NODES, Steps(torch.tensor([2, 2]))
    )


def steps_from(triples, source):
    forward = [(t, 2 * r) for h, r, t in triples if h == source != t]
    return forward + [(h, 2 * r + 1) for h, r, t in triples if t == source != h]


def all_walks(triples, starts, most_steps):
    """(nodes, steps, chance), by enumeration."""
    walks = [((start,), (), 1 / len(starts)) for start in starts]
    for _ in range(most_steps):
        walks = [
            ((*nodes, target), (*steps, kind), chance / len(steps_from(triples, nodes[-1])))
            for nodes, steps, chance in walks
            for target, kind in steps_from(triples, nodes[-1])
        ]
        yield from walks


def drawn(paths):
    rows = zip(paths.nodes.tolist(), paths.steps.tolist(), paths.length, paths.chance, strict=True)
    return [((tuple(n[: s + 1]), tuple(t[:s])), chance) for n, t, s, chance in rows]


def simple_paths(triples, starts, blocked):
    return {
        (nodes, steps): chance
        for nodes, steps, chance in all_walks(triples, starts, 3)
        if len(set(nodes)) == len(nodes) and blocked not in nodes[1:]
    }


@given(graphs, start_sets, st.integers(-1, NODES - 1))
def test_many_draws_give_every_path_once_with_its_chance(triples, starts, blocked):
    sampler = PathSampler(LinksByFact.of(links_of(triples)), np.array(starts), 3, blocked)
    paths = sampler.sample(np.arange(NODES), draws=4000)
    expected = simple_paths(triples, starts, blocked)
    assert len(paths.owner) == len(expected)
    assert dict(drawn(paths)) == pytest.approx(expected, abs=1e-3)
    assert (paths.nodes[np.arange(len(expected)), paths.length] == paths.owner).all()


@given(graphs, start_sets)
def test_one_draw_is_unbiased_over_its_offset(triples, starts):
    sampler, total = PathSampler(LinksByFact.of(links_of(triples)), np.array(starts), 3), Counter()
    for offset in np.arange(0.5, 100) / 100:
        total.update(dict(drawn(sampler.sample(np.arange(NODES), 1, offset))))
    for path, chance in simple_paths(triples, starts, -1).items():
        assert total.pop(path, 0) / 100 == pytest.approx(chance, abs=0.011)
    assert not total


@given(graphs, start_sets, node)
def test_spread_sums_the_walks_that_pass_only_inner_nodes(triples, starts, first_inner):
    links, expected = links_of(triples), np.zeros((4, NODES))
    expected[0, starts] = 1
    for nodes, steps, _ in all_walks(triples, starts, 3):
        if all(inner >= first_inner for inner in nodes[1:-1]):
            expected[len(steps), nodes[-1]] += np.prod(np.array(steps) + 1)
    weight = (links.step + 1).astype("f4")
    assert spread(links, weight, np.array(starts), 3, first_inner) == pytest.approx(expected)


@given(graphs)
def test_a_sampler_sees_each_node_s_links_in_the_order_of_their_facts(triples):
    ptr, other, step = LinksByFact.of(links_of(triples))
    for source in range(NODES):
        span = slice(*ptr[source : source + 2])
        expected = [link for triple in triples for link in steps_from([triple], source)]
        assert list(zip(other[span], step[span], strict=True)) == expected


@pytest.mark.parametrize("bad", [-1, NODES])
def test_a_bad_node_is_an_exception(bad):
    links = links_of([(0, 0, 1)])
    with pytest.raises(IndexError):
        PathSampler(LinksByFact.of(links), np.array([bad]), 2)
    with pytest.raises(IndexError):
        PathSampler(LinksByFact.of(links), np.array([0]), 2).sample(np.array([bad]), 1)
    with pytest.raises(IndexError):
        spread(links, np.ones(2, "f4"), np.array([bad]), 2, 0)
