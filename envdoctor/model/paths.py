"""Paths as text, which may be those of another system."""


def is_within(path: str, folder: str) -> bool:
    """Whether it is the folder or lies in it. /env2 is not within /env."""
    start = folder.rstrip("/\\")
    return bool(folder) and f"{path}/".startswith((f"{start}/", f"{start}\\"))
