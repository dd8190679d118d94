import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from refactor_kg.data import Fact
from refactor_kg.data.datasets import GraIL, generate_world
from refactor_kg.errors import InputError, UnknownNameError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.fault
        body = b"<html>Sign in</html>" if fault == "page" else f"a\tr\t{self.path}\n".encode()
        self.send_response(404 if fault == "absent" else 200)
        self.send_header("Content-Length", str(len(body) + (fault == "cut")))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.fault = [], None
        monkeypatch.setattr(GraIL, "url", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_grail_downloads_once(tmp_path, server):
    for _ in range(2):
        data = GraIL(tmp_path, "nell_v3")
        assert data.valid.facts() == [Fact("r", "a", "/nell_v3/valid.txt")]
        assert data.new_graph.facts() == [Fact("r", "a", "/nell_v3_ind/train.txt")]
    assert len(server.requests) == 6


@pytest.mark.parametrize("fault", ["absent", "cut", "page"])
def test_a_failed_download_leaves_nothing(tmp_path, server, fault):
    server.fault = fault
    with pytest.raises(InputError, match="downloading"):
        GraIL(tmp_path, "fb237_v1")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_an_unknown_split_lists_the_known_ones(tmp_path, server):
    with pytest.raises(UnknownNameError, match="WN18RR_v4"):
        GraIL(tmp_path, "fb237_v9")


def test_grail_reads_a_folder_that_has_the_files(real_data, server):
    data = GraIL(real_data / "grail", "fb237_v1")
    graphs = (data.train, data.valid, data.test, data.new_graph, data.new_valid, data.new_test)
    assert [graph.num_facts for graph in graphs] == [4245, 489, 492, 1993, 206, 205]
    assert not server.requests


def test_a_world_follows_its_seed():
    first, again, other = (generate_world(40, seed).graph.facts() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("num_people", [1, 7, 2000])
def test_everyone_has_a_name_and_a_home_of_their_own(num_people):
    facts = generate_world(num_people).graph.facts()
    residents = [fact.entities[0] for fact in facts if fact.relation == "lives_in"]
    assert len(residents) == len(set(residents)) == num_people
    assert all(len(fact.entities) == 2 for fact in facts)


def test_populations_share_relations_and_no_entities():
    graphs = [generate_world(100, population=number, nary=True).graph for number in (0, 1, 10, 11)]
    names = [name for graph in graphs for name in graph.entities]
    assert len(names) == len(set(names))
    assert len({frozenset(graph.relations) for graph in graphs}) == 1


def test_each_produced_fact_is_a_grounding_of_its_rule():
    world = generate_world(600, nary=True)
    facts = set(world.graph.facts())
    assert len(world.rules) == 10
    for rule in world.rules:
        atoms = [Fact.parse(a) for a in rule.text.replace("?", "").replace("=>", "&").split("&")]
        assert len(rule.facts) > 3 * len(rule.exceptions) > 0
        assert facts.isdisjoint(rule.exceptions)
        for conclusion, premises in rule.premises.items():
            binding = {}
            for atom, fact in zip(atoms, [*premises, conclusion], strict=True):
                assert fact in facts
                assert fact.relation == atom.relation
                for variable, name in zip(atom.entities, fact.entities, strict=True):
                    assert binding.setdefault(variable, name) == name


@pytest.mark.parametrize("options", [{"num_people": 0}, {"num_people": 10**9}, {"population": -1}])
def test_impossible_worlds_are_refused(options):
    with pytest.raises(InputError):
        generate_world(**options)
