import io
import sys
import tarfile
import threading
import zipfile
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

import refactor_kg as rk
from refactor_kg import datasets
from refactor_kg.datasets import dataset, download
from refactor_kg.datasets.checksums import CHECKSUMS, checksum
from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts import Fact

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Handler(BaseHTTPRequestHandler):
    """Serves `files` by name, and a fact about the path's end for any other."""

    def do_GET(self):
        self.server.requests.append(self.path)
        folder, name = unquote(self.path).split("/")[-2:]
        body = self.server.files.get(name, f"a\tr\t{folder}/{name}\n".encode())
        fault = self.server.fault
        body = {"page": b"\n<html>Sign in</html>", "empty": b"", "half": body + b"a\tr"}.get(
            fault, body
        )
        if self.server.busy:
            self.send_response(429)
            if (retry_after := self.server.busy.pop(0)) is not None:
                self.send_header("Retry-After", retry_after)
        else:
            self.send_response(404 if fault == "absent" else 200)
        if fault in ("chunks", "cut chunks"):
            self.send_header("Transfer-Encoding", "chunked")
            body = b"%x\r\n%s\r\n" % (len(body), body) + b"0\r\n\r\n" * (fault == "chunks")
        elif fault != "no length":
            self.send_header("Content-Length", str(len(body) + (fault == "cut")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.files, server.fault, server.busy = [], {}, None, []
        monkeypatch.setattr(datasets.Dataset, "url", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def checksums(monkeypatch):
    """No checksums but the test's own."""
    monkeypatch.setattr(dataset, "CHECKSUMS", {})
    return dataset.CHECKSUMS


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("name", "arguments", "parts"),
    [
        ("GraIL", ["NELL_v3"], {"valid": "nell_v3/valid", "new_graph": "nell_v3_ind/train"}),
        ("InGram", ["NL-0"], {"new_graph": "NL-0/msg", "new_valid": "NL-0/valid"}),
        ("ILPC", [], {"new_graph": "small/inference", "new_test": "small/inference_test"}),
        ("Transductive", ["CoDEx-S"], {"test_negatives": "codex-s/test_negatives"}),
        ("NAry", ["JF-IND"], {"aux": "JF-IND/aux", "test": "JF-IND/test"}),
    ],
)
def test_each_file_is_downloaded_once(tmp_path, server, checksums, name, arguments, parts):
    for _ in range(2):
        data = getattr(datasets, name)(tmp_path / "new" / "root", *arguments)
        for part, source in parts.items():
            assert [fact.entities[-1] for fact in getattr(data, part).facts()] == [f"{source}.txt"]
    assert len(server.requests) == len(files_in(tmp_path))


@pytest.mark.parametrize(
    "fault", ["absent", "cut", "cut chunks", "no length", "half", "page", "empty"]
)
def test_a_failed_download_leaves_nothing(tmp_path, server, checksums, fault):
    server.fault = fault
    with pytest.raises(InputError, match=r"downloading http.*fb237_v1/train\.txt failed"):
        datasets.GraIL(tmp_path, "fb237_v1")
    assert not files_in(tmp_path)


def test_chunks_or_a_checksum_show_that_a_download_is_whole(tmp_path, server, checksums):
    server.fault = "chunks"
    assert datasets.InGram(tmp_path, "FB-25").train.num_facts == 1
    server.fault, server.files["entity2text.txt"] = "no length", b"a\tfirst"
    checksums["Descriptions"] = {"WN18RR.tsv": checksum(b"a\tfirst")}
    assert datasets.Descriptions(tmp_path, "WN18RR").texts == {"a": "first"}


@pytest.fixture
def waits(monkeypatch):
    """The seconds slept, on a clock that stands at 1000."""
    slept = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=slept.append, time=lambda: 1000))
    return slept


def test_a_busy_server_is_asked_again_when_it_says(tmp_path, server, checksums, waits):
    server.busy = ["7", formatdate(1030, usegmt=True), None, "soon"]
    assert datasets.ILPC(tmp_path).train.num_facts == 1
    assert waits == [7, 30, 8, 16]


@pytest.mark.parametrize(
    ("busy", "slept", "cause"), [(["1"] * 9, [1] * 4, "429"), (["3600"], [], "wait 60 minutes")]
)
def test_waiting_for_a_busy_server_is_bounded(tmp_path, server, waits, busy, slept, cause):
    server.busy = list(busy)
    with pytest.raises(InputError, match=cause):
        datasets.ILPC(tmp_path)
    assert (waits, len(server.requests), files_in(tmp_path)) == (slept, len(slept) + 1, [])


@pytest.mark.parametrize(
    "first",
    [("head", "relation", "tail"), ("Q5", "P31", "Q7"), ("#a", "r", "b"), ('"a', "r", 'b"')],
)
def test_every_line_is_a_fact(tmp_path, server, checksums, first):
    rows = [first, *((f"{n}", "r", f"{n + 1}") for n in range(30))]
    server.files["train.txt"] = "\r\n".join(map("\t".join, rows)).encode()
    assert datasets.InGram(tmp_path, "WK-75").train.facts() == [Fact(r, h, t) for h, r, t in rows]
    assert datasets.NAry(tmp_path, "JF17K").train.facts() == [Fact(*row) for row in rows]


def test_the_quotes_around_a_number_are_no_part_of_its_name(tmp_path, server, checksums):
    server.files["train.txt"] = b'engine\tm\t"3.5"\t"258.0"\n'
    assert datasets.NAry(tmp_path, "FB-AUTO").train.facts() == [Fact("engine", "m", "3.5", "258.0")]


def test_the_name_that_windows_reserves_is_read_but_not_written(tmp_path, server, checksums):
    facts = datasets.NAry(tmp_path, "WP-IND").aux.facts()
    assert files_in(tmp_path) == ["auxiliary.txt", "test.txt", "train.txt", "valid.txt"]
    if sys.platform != "win32":
        (tmp_path / "WP-IND/auxiliary.txt").rename(tmp_path / "WP-IND/aux.txt")
    assert datasets.NAry(tmp_path, "WP-IND").aux.facts() == facts
    assert len(server.requests) == 4


def test_only_four_files_have_no_checksum():
    sides = [f"{name}{side}" for name in datasets.GraIL.names for side in ("", "_ind")]
    splits = [f"{name}/{s}" for name, some in datasets.ExpressGNN.splits.items() for s in some]
    needed = {
        "GraIL": (sides, dataset.SPLITS),
        "InGram": (datasets.InGram.names, (*dataset.SPLITS, "msg.txt")),
        "Transductive": (datasets.Transductive.names, dataset.SPLITS),
        "NAry": (datasets.NAry.names, dataset.SPLITS),
        "ExpressGNN": (splits, ("predicates", "rules", "facts", "queries")),
    }
    lacking = set()
    for name, (folders, files) in needed.items():
        lacking |= {f"{folder}/{file}" for folder in folders for file in files} - {*CHECKSUMS[name]}
    assert lacking == {f"FB-{new}/train.txt" for new in (25, 50, 75, 100)}


def test_a_download_with_another_checksum_is_refused(tmp_path):
    with pytest.raises(InputError, match="checksum"):
        datasets.NAry(tmp_path, "FB-AUTO")
    assert not files_in(tmp_path)


def test_a_changed_file_is_read_with_a_warning_and_kept(tmp_path, checksums):
    checksums["ILPC"] = {"train.txt": checksum(b"a\tr\tsmall/train.txt\n")}
    datasets.ILPC(tmp_path)
    (tmp_path / "train.txt").write_bytes(b"a\tr\tsmall/train.txt\r\n")
    datasets.ILPC(tmp_path)
    (tmp_path / "train.txt").write_bytes(b"a\tr\tsmall/tr")
    with pytest.warns(UserWarning, match="differs from the published"):
        assert datasets.ILPC(tmp_path).train.facts() == [Fact("r", "a", "small/tr")]


def test_an_archive_is_downloaded_once_and_gives_only_its_splits(tmp_path, server, checksums):
    splits = {f"./{split}.txt": f"a\tr\t{split}\n".encode() for split in ("train", "valid", "test")}
    server.files["umls.tar.gz"] = tar_of({"README": b"x", **splits})
    data = datasets.Transductive(tmp_path, "umls")
    assert data.valid.facts() == [Fact("r", "a", "valid")]
    assert data.test_negatives is None
    assert len(server.requests) == 1
    assert files_in(tmp_path) == ["test.txt", "train.txt", "valid.txt"]


@pytest.mark.parametrize("archive", [b"no archive", tar_of({"other.txt": b"x"}), tar_of({})[:30]])
def test_a_wrong_archive_is_refused(tmp_path, server, checksums, archive):
    server.files["umls.tar.gz"] = archive
    with pytest.raises(InputError, match="downloading"):
        datasets.Transductive(tmp_path, "UMLS")
    assert not files_in(tmp_path)


def test_files_without_a_last_line_feed_do_not_run_together(tmp_path, server, checksums):
    server.files = {"train.txt": b"model\ta\tb\tc", "valid.txt": b"model\td\te\tf\n"}
    data = datasets.NAry(tmp_path, "FB-AUTO")
    assert (data.train + data.valid).facts() == [Fact("model", *"abc"), Fact("model", *"def")]
    assert data.aux is None


def test_noise_ids_become_names(tmp_path, server, checksums):
    splits = {"train.txt": b"07\tr\tb\nc\ts\t07\n", "valid.txt": b"d\tr\tb", "test.txt": b"e\tr\tb"}
    server.files = {"WN18RR.tar.gz": tar_of(splits), "neg_20%.txt": b"2\n0\t2\t1\n4\t3\t0\n"}
    noise = datasets.Noise(tmp_path / "noise", datasets.Transductive(tmp_path, "WN18RR"), 20)
    assert noise.false_facts.facts() == [Fact("s", "07", "c"), Fact("r", "e", "d")]
    assert noise.train.num_facts == 4
    assert server.requests[-1].endswith("neg_20%25.txt")


def test_lastfm_keeps_the_linked_artists(tmp_path, server, checksums):
    server.files = {
        "kg.txt": b"0\torigin\t5\n",
        "item_index2entity_id.txt": b"51\t0\n60\t1\n",
        "user_artists.dat": b"userID\tartistID\tweight\r\n2\t60\t9\r\n2\t52\t3\r\n10\t51\t1\r\n",
    }
    data = datasets.LastFM(tmp_path)
    assert data.graph.facts() == [Fact("origin", "e0", "e5")]
    assert data.interactions.to_dict("list") == {"user": ["user10", "user2"], "item": ["e0", "e1"]}


def test_descriptions_keep_their_quotes(tmp_path, server, checksums):
    server.files["entity2text.txt"] = b'007\t"a spy", they said\n8\teight'
    texts = datasets.Descriptions(tmp_path, "WN18RR").texts
    assert texts == {"007": '"a spy", they said', "8": "eight"}


def test_markov_logic_sets_fit_the_network(tmp_path, server, checksums):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mlns/smoking.mln", "Smokes(person)\n0 Smokes(x)")
        archive.writestr("dbs/smoking-train.db", "Smokes(Anna)")
        archive.writestr("dbs/smoking-test.db", "Smokes(Ivan)")
    server.files = {
        "smokers.pracmln": buffer.getvalue(),
        "predicates": b"male(person)\nson(person, person)",
        "rules": b"1.0 !son(x, y) v male(x)\n",
        "facts": b"son(1, 0)\n",
        "queries": b"!male(0)\nmale(1)\n\n",
    }
    smokers = datasets.Smokers(tmp_path)
    assert smokers.program.endswith("0 Smokes(x)")
    assert smokers.test.read_text() == "Smokes(Ivan)"
    data = datasets.ExpressGNN(tmp_path, "kinship", "s1")
    assert data.labels == {Fact("male", "0"): False, Fact("male", "1"): True}
    frame = rk.MarkovLogicNetwork.parse(data.program).infer(data.evidence, data.query)
    assert set(frame.fact) == set(data.labels)


def test_an_unknown_name_lists_the_known_ones(tmp_path, server):
    with pytest.raises(UnknownNameError, match="WN18RR_v4"):
        datasets.GraIL(tmp_path, "fb237_v9")
    with pytest.raises(UnknownNameError, match="graphics"):
        datasets.ExpressGNN(tmp_path, "uw_cse", "S1")
    with pytest.raises(InputError, match="Transductive"):
        datasets.Noise(tmp_path, "WN18RR")
    assert not server.requests


def test_the_checksums_are_those_of_the_real_files(real_data):
    folders = {"GraIL": "grail", "InGram": "ingram", "ILPC": "ilpc-small", "Descriptions": "text"}
    folders |= {"Smokers": "mln", "ExpressGNN": "mln"}
    for name, files in CHECKSUMS.items():
        paths = {file: real_data / folders.get(name, name.lower()) / file for file in files}
        found = {file: checksum(path.read_bytes()) for file, path in paths.items() if path.exists()}
        assert found and found.items() <= files.items()  # The benchmarks use only some splits.


def test_a_folder_that_has_the_files_is_read(real_data, server):
    data = datasets.GraIL(real_data / "grail", "fb237_v1")
    graphs = (data.train, data.valid, data.test, data.new_graph, data.new_valid, data.new_test)
    assert [graph.num_facts for graph in graphs] == [4245, 489, 492, 1993, 206, 205]
    auto = datasets.NAry(real_data / "nary", "FB-AUTO")
    assert (auto.train + auto.valid + auto.test).num_facts == 6778 + 2255 + 2180
    assert datasets.NAry(real_data / "nary", "JF-IND").aux.num_facts > 0
    assert datasets.LastFM(real_data / "lastfm").interactions.shape == (21173, 2)
    assert not server.requests
