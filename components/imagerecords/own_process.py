"""Shortcuts for the processes that we start: the command and its workers. A user's process gets none."""

import atexit
import gc
import sys

# Imports make millions of objects that stay, and the collector would go over them again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_seldom() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def hide_pandas() -> None:
    """Saves a third of a second. pyarrow imports pandas wherever it is installed, and does not need it."""
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]


def reveal_pandas() -> None:
    """Undoes that, before the work of an extra, whose packages may need it."""
    if sys.modules.get("pandas", sys) is None:
        del sys.modules["pandas"]
