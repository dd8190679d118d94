"""Lists the benchmarks, or runs one."""

import sys
from importlib import import_module

from benchmarks.catalogue import find_benchmarks, listing

COMMAND = "python -m benchmarks"


def main() -> None:
    benchmarks = find_benchmarks()
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help"):
        print(f"usage: {COMMAND} NAME [--help] [ARGUMENTS ...]\n{listing(benchmarks)}")
        return
    if name not in benchmarks:
        sys.exit(f"There is no benchmark called {name!r}. `{COMMAND}` lists them.")
    sys.argv = [f"{COMMAND} {name}", *arguments]  # For the benchmark's own parser.
    import_module(benchmarks[name].module).main()


if __name__ == "__main__":
    main()
