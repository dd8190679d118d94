"""Results as the docs show them."""

from collections.abc import Iterable


def print_table(header: list[str], rows: Iterable[list[object]]) -> None:
    """Markdown, a row at a time, since a row can take minutes."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
