"""The progress bar of every long computation."""

import sys

from tqdm.auto import tqdm


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would otherwise leave a watcher thread behind in the process


def shows_progress(verbose: bool | int | str) -> bool:
    """Resolve the ``verbose`` parameter: "auto" is true on a terminal and in a notebook."""
    if verbose == "auto":
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return bool(verbose)


def progress_bar(verbose: bool | int | str, desc: str, total: int, unit: str) -> tqdm:
    """Return a bar to use as a context manager. Under "auto" a short job shows none."""
    auto = verbose == "auto"
    settings = {"leave": not auto, "delay": 1.0 if auto else 0.0}
    return _Bar(desc=desc, total=total, unit=unit, disable=not shows_progress(verbose), **settings)
