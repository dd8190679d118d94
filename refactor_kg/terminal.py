"""Text that is safe to print."""


def printable(text: str, keep: str = "") -> str:
    """With control characters spelled out, so that a name can't command the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)
