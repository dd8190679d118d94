import pickle
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import Data
from torch_geometric.data.hypergraph_data import HyperGraphData

import refactor_kg as rk
from refactor_kg.nn import FactLoader

NODES = 9
fact_lists = st.lists(
    st.tuples(st.integers(0, 2), st.lists(st.integers(0, NODES - 1), min_size=1, max_size=4)),
    min_size=1,
    max_size=12,
)
WORLD = rk.datasets.generate_world(40, nary=True).graph


def as_data(facts, num_nodes=NODES):
    slots = [(node, edge) for edge, (_, members) in enumerate(facts) for node in members]
    kinds = torch.tensor([kind for kind, _ in facts])
    index = torch.tensor(slots).t()
    return Data(hyperedge_index=index, hyperedge_type=kinds, num_nodes=num_nodes)


def facts_in(batch, prefix="hyperedge"):
    node, edge = batch[f"{prefix}_index"]
    kinds = batch[f"{prefix}_type"].tolist()
    return [(kind, batch.n_id[node[edge == i]].tolist()) for i, kind in enumerate(kinds)]


def star(size):
    spokes = torch.arange(1, size + 1)
    return Data(
        edge_index=torch.stack([0 * spokes, spokes]), edge_type=spokes % 2, num_nodes=size + 1
    )


def contents(loader):
    return [batch.to_dict() for batch in loader]


@settings(max_examples=30)
@given(fact_lists, st.integers(0, 3), st.integers(1, 4))
def test_with_all_neighbours_a_batch_is_a_breadth_first_search(facts, hops, size):
    asked = []
    for batch in FactLoader(as_data(facts), [-1] * hops, size, shuffle=True, num_negatives=1):
        own = [facts[i] for i in batch.input_id]
        nodes = {node for _, members in own for node in members}
        nodes, near = nodes | {int(batch.n_id[batch.negative_index])}, []
        for _ in range(hops):
            near = [fact for fact in facts if fact not in own and nodes.intersection(fact[1])]
            nodes = nodes.union(*(members for _, members in near))
        assert facts_in(batch, "hyperedge_label") == own
        assert facts_in(batch) == near == [facts[i] for i in batch.e_id]
        assert batch.n_id.tolist() == sorted(nodes)
        asked += batch.input_id.tolist()
    assert sorted(asked) == list(range(len(facts)))


def test_a_hubs_other_facts_have_equal_chances_and_none_is_lost_to_a_hidden_one():
    counts = Counter()
    for batch in FactLoader(star(12), [4], 2, input_facts=[3, 8] * 200, seed=0):
        assert len(batch.e_id) == 4
        assert batch.edge_type.sum() == 2
        counts.update(batch.e_id.tolist())
    assert counts.keys() == set(range(12)) - {3, 8}
    assert all(55 < count < 105 for count in counts.values())  # 80 on average


@pytest.mark.parametrize("hide", [True, False])
def test_reversed_edges_are_hidden_with_their_facts(hide):
    index = star(30).edge_index
    kinds = torch.arange(60) // 30
    data = Data(edge_index=torch.cat([index, index.flip(0)], 1), edge_type=kinds, num_nodes=31)
    (batch,) = FactLoader(data, [-1], 2, input_facts=[4, 37], hide_mirrors=hide)
    assert set(range(60)) - set(batch.e_id.tolist()) == ({4, 34, 7, 37} if hide else {4, 37})


def test_a_batchs_work_is_the_same_around_a_far_larger_hub():
    class Work(TorchDispatchMode):
        numbers = 0

        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            out = operation(*args, **kwargs or {})
            self.numbers += out.numel() if torch.is_tensor(out) and not operation.is_view else 0
            return out

    def work(size):
        batches = iter(FactLoader(star(size), [8, 4], 16, seed=0))
        next(batches)
        with Work() as counted:
            next(batches)
        return counted.numbers

    assert 0 < work(50_000) == work(500)


@pytest.mark.skipif("fork" not in torch.multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_the_seed_decides_every_epoch_whatever_the_workers():
    def epochs(seed, **options):
        loader = FactLoader(WORLD, [3, 2], 128, shuffle=True, num_negatives=2, seed=seed, **options)
        return contents(loader), contents(loader)

    state = torch.get_rng_state()
    first, second = epochs(0)
    workers = {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True}
    assert_close(epochs(0, **workers), (first, second))
    assert torch.equal(torch.get_rng_state(), state)
    for other in (second, epochs(1)[0]):
        assert not torch.equal(other[0]["input_id"], first[0]["input_id"])


def test_torchs_seed_is_the_default_and_a_loader_can_be_sent_to_a_process():
    torch.manual_seed(0)
    loader = pickle.loads(pickle.dumps(FactLoader(WORLD, [2], 200, shuffle=True)))
    torch.manual_seed(0)
    assert_close(contents(loader), contents(FactLoader(WORLD, [2], 200, shuffle=True)))


def test_tensors_follow_their_nodes_and_facts():
    ring = torch.arange(6)  # As many facts as nodes.
    data = Data(torch.randn(6, 2), torch.stack([ring, ring.roll(1)]), torch.randn(6, 3), y=ring)
    data.note = "for the whole graph"
    for batch in FactLoader(data, [1], 2):
        assert_close((batch.x, batch.y), (data.x[batch.n_id], batch.n_id))
        assert_close(batch.edge_attr, data.edge_attr[batch.e_id])
        assert_close(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        assert_close(batch.n_id[batch.edge_label_index], data.edge_index[:, batch.input_id])
        assert batch.validate() and "note" not in batch


def test_hetero_data_gives_types_and_leads_back_to_names():
    facts = [("ada", "born_in", "london"), ("ada", "knows", "bob"), ("bob", "born_in", "paris")]
    types = {"ada": "person", "bob": "person", "london": "city", "paris": "city"}
    graph = rk.KnowledgeGraph.from_facts(facts).with_types(types)
    hetero, found = graph.to_hetero(), []
    for batch in FactLoader(hetero, [-1], 1):
        names = graph.entities.names(batch.entity_id)
        assert [hetero.node_types[kind] for kind in batch.node_type] == [types[n] for n in names]
        head, tail = batch.edge_label_index[:, 0]
        found.append((names[head], hetero.edge_types[batch.edge_label_type][1], names[tail]))
    assert sorted(found) == sorted(facts)


def test_pygs_own_hypergraphs_are_read_as_hyperedges():
    index = torch.tensor([[0, 1, 2, 2, 3], [0, 0, 0, 1, 1]])
    first, _ = FactLoader(HyperGraphData(torch.randn(4, 2), index), [-1])
    assert (facts_in(first, "hyperedge_label"), facts_in(first)) == (
        [(0, [0, 1, 2])],
        [(0, [2, 3])],
    )


@pytest.mark.parametrize("name", ["edge_type", "hyperedge_type"])
def test_pygs_own_hypergraphs_keep_their_types(name):
    index, types = torch.tensor([[0, 1, 2, 2, 3], [0, 0, 0, 1, 1]]), torch.tensor([2, 1])
    first, _ = FactLoader(HyperGraphData(torch.randn(4, 2), index, **{name: types}), [-1])
    assert (first.hyperedge_label_type.tolist(), first.hyperedge_type.tolist()) == ([2], [1])


def test_lengths():
    data, is_even = star(10), torch.arange(10) % 2 == 0
    for options, sizes in [
        ({}, [4, 4, 2]),
        ({"drop_last": True}, [4, 4]),
        ({"input_facts": is_even}, [4, 1]),
        ({"input_facts": []}, []),
    ]:
        loader = FactLoader(data, [1], 4, **options)
        assert [len(batch.input_id) for batch in loader] == sizes
        assert len(loader) == len(sizes)
    assert not list(FactLoader(star(0), [1], 4))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_neighbors": 5}, "for each hop"),
        ({"num_neighbors": [-2]}, "-1 or more"),
        ({"batch_size": 0}, "batch_size"),
        ({"num_negatives": 0.5}, "num_negatives"),
        ({"input_facts": [-1]}, "fact -1 is out of range"),
        ({"input_facts": [True]}, r"mask \[4\]"),
        ({"data": "facts.tsv"}, "got a str"),
        ({"data": Data(num_nodes=2)}, "edge_index or a hyperedge_index"),
        ({"data": as_data([(0, [0, 5])], 3)}, "node 5 is out of range"),
        ({"data": as_data([(0, []), (0, [1])])}, "hyperedge 0 has no member"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        FactLoader(**{"data": star(4), "num_neighbors": [2], "batch_size": 2} | change)
