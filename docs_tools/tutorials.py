"""Pairs each example with its page: the file's `# %%` cells are the page's Python blocks."""

import re
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).parent.parent
_CODE_AND_OUTPUT = re.compile(r"^```python\n(.*?)\n```\n(?:\n```text\n.*?\n```\n)?", re.M | re.S)


@dataclass(frozen=True)
class Tutorial:
    example: Path

    @property
    def page(self) -> Path:
        (page,) = (
            path
            for path in (ROOT / "docs").rglob("*.md")
            if f"/examples/{self.example.name})" in path.read_text("utf-8")
        )
        return page

    def cells(self) -> list[str]:
        return [cell.strip() for cell in self.example.read_text("utf-8").split("# %%\n")[1:]]

    def blocks(self) -> list[str]:
        return _CODE_AND_OUTPUT.findall(self.page.read_text("utf-8"))

    def refresh(self) -> dict[str, Any]:
        """Run the cells, write them and their output into the page, and return their variables."""
        cells, variables = self.cells(), {"__name__": "__main__"}
        if len(cells) != len(self.blocks()):
            raise ValueError(f"{self.page} needs a Python block for each of {len(cells)} cells.")
        with TemporaryDirectory() as folder, chdir(folder):
            shown = iter([_with_output(cell, variables) for cell in cells])
        text = _CODE_AND_OUTPUT.sub(lambda _: next(shown), self.page.read_text("utf-8"))
        self.page.write_text(text, "utf-8")
        return variables


def refresh_outputs(page: Path) -> dict[str, Any]:
    """For a guide, which has no example file: run the Python blocks that show an output."""
    variables: dict[str, Any] = {}

    def refreshed(block: re.Match[str]) -> str:
        return _with_output(block[1], variables) if "```text" in block[0] else block[0]

    with TemporaryDirectory() as folder, chdir(folder):
        text = _CODE_AND_OUTPUT.sub(refreshed, page.read_text("utf-8"))
    page.write_text(text, "utf-8")
    return variables


def _with_output(cell: str, variables: dict[str, Any]) -> str:
    with redirect_stdout(StringIO()) as printed:
        exec(cell, variables)
    output = printed.getvalue().rstrip()
    return f"```python\n{cell}\n```\n" + (f"\n```text\n{output}\n```\n" if output else "")


TUTORIALS = {path.stem: Tutorial(path) for path in sorted((ROOT / "examples").glob("*.py"))}
