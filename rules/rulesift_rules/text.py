"""Signatures, interface names and labels come from outside, and must stay text wherever they are shown."""


def printable(text: str) -> str:
    """One line with no control characters, safe in a terminal, a log or a comment."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
