"""The error for a bad call or unreadable input."""

from collections.abc import Iterable


class InputError(ValueError):
    """Its message is one line for the user. The command line exits 2 on it."""


def suggestion(word: str, choices: Iterable[str], closeness: float = 0.5) -> str:
    """The end of an error message: " Did you mean X?", or nothing if no choice is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(word.lower(), list(choices), n=1, cutoff=closeness)
    return f" Did you mean {nearest[0]}?" if nearest else ""
