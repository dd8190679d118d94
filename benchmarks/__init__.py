"""The measurements in the docs. `python -m benchmarks` lists them.

A benchmark is a module with a `main()`, in the folder of its subject. Its file's name is its name,
and its docstring's first line is its description. Shared code is in `support/`.
"""
