"""The commit stage: puts the new dataset in the place of the old one, the manifest last."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog, names
from imagerecords.dataset.exports import Exports
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.stages.output import Output
from imagerecords.stages.write import WrittenShard
from imagerecords.storage import Location, prefetch

# A server of one's own may copy through its memory: 23 copies of 85 MB at once took SeaweedFS to 15 GB.
_COPIES_ON_OWN_SERVER = 2

_Staged = Mapping[Location, Location | None]
"""Where each file of the new dataset waits, or None if it is in its place already."""


def place_in_shards(table: pa.Table, shards: Sequence[WrittenShard]) -> pa.Table:
    """Returns the catalog with each record's place in its shard, and no longer in the source or the spool."""
    rows = np.concatenate([shard.rows for shard in shards])
    table = catalog.update(table, rows, pa.concat_tables([shard.places for shard in shards]))
    numbers = np.full(len(table), -1, np.int32)
    numbers[rows] = np.repeat(np.arange(len(shards)), [len(shard.rows) for shard in shards])
    paths = pa.array([shard.info.path for shard in shards], catalog.TEXT)
    stores = paths.take(pa.array(numbers, mask=numbers < 0))
    table = table.set_column(table.column_names.index("store"), "store", stores)
    return table.drop([name for name in ("mask_store", "mask_offset") if name in table.column_names])


def reusable_report(
    info: DatasetInfo, table: pa.Table, shards: Sequence[WrittenShard], output: Output
) -> str | None:
    """Returns the old report, if it is whole and nothing that it was made from has changed."""
    root = output.root
    if any(each.staged for each in shards) or not (root / names.REPORT).exists():
        return None
    if (root / names.MANIFEST).read_bytes() != info.to_json().encode() or not catalog.is_stored(table, root):
        return None
    page = (root / names.REPORT).read_bytes()
    return page.decode(errors="replace") if page.endswith(b"</html>\n") else None


def commit(
    info: DatasetInfo, table: pa.Table, shards: Sequence[WrittenShard], report: str, output: Output
) -> None:
    """Replaces the dataset so that at any moment the folder holds the old one, the new one, or no manifest.

    That rests only on each single file appearing whole, so it holds on a store, where a move is a copy.
    """
    # All that needs disk space comes first, while the old dataset is still whole.
    catalog.write_catalog(table, output.scratch)
    (output.scratch / names.MANIFEST).write_bytes(info.to_json().encode())
    texts = {names.REPORT: report, **LABEL_TYPES[info.task].side_files(info.class_names)}
    for name, text in texts.items():
        (output.scratch / name).write_bytes(text.encode())
    output.confirm_claim()
    folders = [output.root / names.split_folder(split) for split in info.splits]
    staged = {output.root / each.info.path: each.staged for each in shards}
    staged |= {output.root / name: output.scratch / name for name in (names.CATALOG, *texts)}
    replace = _replace_in_store if output.root.is_remote else _replace_on_disk
    replace(output, folders, staged)


def _replace_on_disk(output: Output, folders: list[Location], staged: _Staged) -> None:
    """Only renames, so that every step can be undone. The old files go with the scratch folder."""
    moves = [(old, output.scratch / f"old-{n}") for n, old in enumerate(_outdated(output, folders, staged))]
    for folder in folders:
        if not folder.exists():
            (output.scratch / folder.name).make_folder()
            moves.append((output.scratch / folder.name, folder))
    moves += [(file, target) for target, file in staged.items() if file]
    moves.append((output.scratch / names.MANIFEST, output.root / names.MANIFEST))
    for done, (file, target) in enumerate(moves):
        try:
            file.move_to(target)
        except OSError as problem:
            output.confirm_claim()  # A run that takes over removes this one's scratch folder.
            for origin, moved in reversed(moves[:done]):
                moved.move_to(origin)
            raise DataError(
                f"Cannot replace {target if file.parent == output.scratch else file}: "
                f"{os.strerror(problem.errno) if problem.errno else problem}. {output.root} is as it was. "
                "Make that file and its folder writable, on the same file system as OUT, and run the same "
                "command; or give another OUT."
            ) from None


def _outdated(output: Output, folders: list[Location], staged: _Staged) -> Iterator[Location]:
    """Yields all that must make way, in an order in which a kill leaves nothing that looks finished."""
    for old in Exports.read(output.root).removable():
        yield from _inside_out(old)
    for old in sorted(output.dataset_files(), key=lambda file: file.name != names.MANIFEST):
        if old in folders:
            yield from (file for file in old.children() if file not in staged or staged[file])
        else:
            yield from _inside_out(old)


def _inside_out(old: Location) -> Iterator[Location]:
    """Yields each file before its folder, since moving a folder would not show that a file is locked."""
    if old.is_folder() and not os.path.islink(old.path):
        for child in old.children():
            yield from _inside_out(child)
    yield old


def _replace_in_store(output: Output, folders: list[Location], staged: _Staged) -> None:
    for folder in folders:
        folder.make_folder()
    for old in Exports.read(output.root).removable():
        old.remove()
    (output.root / names.MANIFEST).remove()
    for old in output.dataset_files():
        if old in folders:
            _clear(old, staged)
        else:
            old.remove()
    moves = [(file, target) for target, file in staged.items() if file]
    at_once = _COPIES_ON_OWN_SERVER if output.root.endpoint else prefetch.REQUESTS
    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(lambda move: move[0].move_to(move[1]), moves))
    output.confirm_claim()  # Copying within a store takes a while.
    (output.scratch / names.MANIFEST).move_to(output.root / names.MANIFEST)


def _clear(folder: Location, staged: _Staged) -> None:
    """Removes from a split's folder the files that the new dataset neither keeps nor replaces."""
    files = list(folder.children())
    strays = [file for file in files if file not in staged]
    keeps_some = any(file in staged and staged[file] is None for file in files)
    if strays and not keeps_some:
        folder.remove()  # Removing its files one by one would leave a marker among the shards.
        folder.make_folder()
    else:
        for file in strays:
            file.remove()
