"""Shortcuts for the processes that we start: the command and its workers. A user's process gets none."""

import atexit
import gc
import sys

# Imports make millions of objects that stay, and the collector would go over them again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_seldom() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


class _NoPandas:
    """Refuses the import. A None in sys.modules would too, but some builds of pyarrow take it for pandas."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("No module named 'pandas'", name=name)


def hide_pandas() -> None:
    """Saves a third of a second. pyarrow imports pandas wherever it is installed, and does not need it."""
    sys.meta_path.insert(0, _NoPandas)


def reveal_pandas() -> None:
    """Undoes that, before the work of an extra, whose packages may need it."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _NoPandas]
