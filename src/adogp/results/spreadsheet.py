"""Users' text in a CSV file."""

from adogp.data.cells import read_number


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula. Numbers such as `+1`, and a lone sign, stay as they are."""
    risky = len(text) > 1 and text.lstrip()[:1] in ("=", "+", "-", "@") and read_number(text, "point") is None
    return f"'{text}" if risky else text
