"""Renders `math` code fences as MathML while the site builds, so it needs no script or web font."""

from latex2mathml.converter import convert


def as_mathml(source: str, *_: object, **__: object) -> str:
    """A SuperFences formatter. Browsers ignore MathML's line breaks, so each line is a formula."""
    return "".join(convert(line, display="block") for line in source.split(r"\\"))
