"""Runs AnyBURL from its jar, on one thread, and times it in CPU seconds."""

import json
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

type Triple = tuple[int, int, int]  # Head, relation and tail

LISTED = 100  # Answers per query. AnyBURL is faster with fewer, and less accurate.
# It saves its rules at given times on the wall clock, which says little on a busy machine.
_SNAPSHOT_RATIO = 2**0.5
_SNAPSHOTS = [round(10 * _SNAPSHOT_RATIO**power) for power in range(20)]
_JAVA = "java", "-Xmx6g", "-XX:+UseSerialGC"


def write_triples(path: Path, triples: Iterable[Triple]) -> None:
    path.write_text("".join(f"e{h}\tr{r}\te{t}\n" for h, r, t in triples), encoding="utf-8")


def learn(jar: Path, folder: Path, wanted_seconds: Iterable[int]) -> dict[str, float]:
    """From the folder's `train.txt`: the files of rules that took about these CPU times, each
    with its own. A folder that has them already isn't learned from again."""
    record, wanted, found = folder / "snapshots.json", sorted(wanted_seconds), {}
    if record.exists():
        return json.loads(record.read_text(encoding="utf-8"))
    times = ",".join(map(str, _SNAPSHOTS))
    with _running(jar, "Learn", folder, PATH_OUTPUT="rules", SNAPSHOTS_AT=times) as java:
        for name in (f"rules-{seconds}" for seconds in _SNAPSHOTS):
            seconds = _wait_for(java, folder, lambda name=name: (folder / name).exists())
            if wanted and seconds * _SNAPSHOT_RATIO**0.5 >= wanted[0]:
                found[name] = seconds
                del wanted[0]
            if not wanted:
                _wait_for(java, folder, lambda: not _is_writing_rules(java))
                break
    record.write_text(json.dumps(found), encoding="utf-8")
    return found


def apply(
    jar: Path, folder: Path, rules: str
) -> tuple[dict[Triple, list[dict[int, float]]], float]:
    """The scores of the best heads and tails of each fact in `test.txt`, and the CPU seconds that
    they took once the rules were loaded. It leaves out other answers that any file has."""
    files = {"PATH_VALID": "known.txt", "PATH_TEST": "test.txt", "PATH_OUTPUT": "answers.txt"}
    with _running(jar, "Apply", folder, PATH_RULES=rules, TOP_K_OUTPUT=LISTED, **files) as java:
        start, end = (
            _wait_for(java, folder, lambda text=text: text in _log(folder))
            for text in ("* creating worker threads", "* done with rule application")
        )
        java.wait()
    lines = (folder / "answers.txt").read_text(encoding="utf-8").splitlines()
    answers = {}
    for fact, *slots in zip(lines[::3], lines[1::3], lines[2::3], strict=True):
        head, relation, tail = (int(name[1:]) for name in fact.split())
        answers[head, relation, tail] = [_scores(line) for line in slots]
    return answers, end - start


def _scores(line: str) -> dict[int, float]:
    _, *cells = line.split()
    return {
        int(name[1:]): float(score) for name, score in zip(cells[::2], cells[1::2], strict=True)
    }


@contextmanager
def _running(jar: Path, program: str, folder: Path, **options: object) -> Iterator[psutil.Popen]:
    options |= {"PATH_TRAINING": "train.txt", "WORKER_THREADS": 1}
    settings = "".join(f"{name} = {value}\n" for name, value in options.items())
    (folder / "settings.properties").write_text(settings, encoding="utf-8")
    command = *_JAVA, "-cp", jar.resolve(), f"de.unima.ki.anyburl.{program}", "settings.properties"
    with (folder / "log.txt").open("wb") as log:
        java = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
    try:
        yield java
    finally:
        if java.poll() is None:
            java.kill()
        java.wait()


def _wait_for(java: psutil.Popen, folder: Path, is_done: Callable[[], bool]) -> float:
    """The CPU seconds that it has had by then."""
    while True:
        has_ended = java.status() == psutil.STATUS_ZOMBIE
        if is_done():
            return sum(java.cpu_times()[:2])
        if has_ended:
            raise SystemExit(f"AnyBURL stopped early:\n{_log(folder)[-2000:]}")
        time.sleep(0.02)


def _is_writing_rules(java: psutil.Popen) -> bool:
    return any(Path(file.path).name.startswith("rules-") for file in java.open_files())


def _log(folder: Path) -> str:
    return (folder / "log.txt").read_text(encoding="utf-8", errors="replace")
