"""Install a wheel, an sdist and the last commit into empty environments, and run the demo in each.

    python tests/distribution/try_installs.py [PYTHON]

No compiler is on the PATH. Root can write anywhere, so for root the demo runs under Linux's
`setpriv`, without that right. It needs a POSIX system and a package index.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
AS_A_USER = [shutil.which("setpriv"), "--bounding-set=-dac_override"] * (os.geteuid() == 0)
NO_CACHE = "NUMBA_CACHE_DIR"  # The warning names it.


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done


def install(source, python, folder):
    """Returns the environment's `site-packages`."""
    run(python, "-m", "venv", "--without-pip", folder / "venv")
    (folder / "venv/bin/git").symlink_to(shutil.which("git"))
    pip = sys.executable, "-m", "pip", "--python", folder / "venv", "install", "--no-compile"
    variables = {**os.environ, "PATH": str(folder / "venv/bin"), "PYTHONPATH": ""}
    run(*pip, "--constraint", ROOT / "constraints.txt", source, cwd=folder, env=variables)
    return next(folder.glob("venv/lib/*/site-packages"))


def run_demo(folder, writable):
    """Only the folders `writable` are. Returns the messages."""
    (folder / "home").mkdir()
    run("chmod", "-R", "a+rX,a-w", folder)
    for path in writable:
        run("chmod", "-R", "a+w", path)
    variables = {name: value for name, value in os.environ.items() if "_NUM_THREADS" in name}
    variables |= {"PATH": str(folder / "venv/bin"), "HOME": str(folder / "home")}
    done = run(*AS_A_USER, "refactor-kg", "demo", cwd=folder, env=variables)
    assert "MRR" in done.stdout and "Ask why" in done.stdout, done.stdout
    return done.stderr


def check(source, python, cache_in):
    with TemporaryDirectory() as name:
        packages = install(source, python, folder := Path(name))
        assert (packages / "refactor_kg/py.typed").exists()
        assert not any((packages / stray).exists() for stray in ("tests", "benchmarks", "examples"))
        caches = {"package": [packages / "refactor_kg"], "home": [folder / "home"], "nowhere": []}
        messages = run_demo(folder, caches[cache_in])
        assert messages.count(NO_CACHE) == (cache_in == "nowhere"), messages
        assert all(any(cache.rglob("*.nbi")) for cache in caches[cache_in])
    print(f"{source}: the demo runs. Kernels are cached in: {cache_in}", flush=True)


def main(python=sys.executable):
    with TemporaryDirectory() as name:
        run(sys.executable, "-m", "build", "--outdir", name, ROOT)
        check(next(Path(name).glob("*.whl")), python, cache_in="nowhere")
        check(next(Path(name).glob("*.tar.gz")), python, cache_in="home")
    check(f"git+{ROOT.as_uri()}", python, cache_in="package")


if __name__ == "__main__":
    main(*sys.argv[1:])
