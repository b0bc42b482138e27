"""Writes the side files that other readers need. It can be stopped at any moment, and repeated."""

import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from imagerecords.dataset import names, tfrecord
from imagerecords.dataset.exports import ExportedFile, Exports
from imagerecords.dataset.manifest import ShardInfo
from imagerecords.dataset.opening import Dataset, not_intact
from imagerecords.errors import UsageError
from imagerecords.interop import tfds
from imagerecords.interop.record_index import ShardIndex, read_indexes
from imagerecords.runners.progress import Progress
from imagerecords.show.code import literal, path_of
from imagerecords.stages.output import Output
from imagerecords.storage import Location, PathLike, prefetch
from imagerecords.wording import some

_READERS = {"tfds": "TFDS", "index": "Readers with an index"}


@dataclass(frozen=True, kw_only=True)
class ExportResult:
    files: list[str]
    """These paths, and those of the copies, are relative to the dataset's folder."""
    copies: list[str]
    """The copies of shards, which the reader takes in their place."""
    notes: list[str]
    code: str


@dataclass(frozen=True)
class _ShardCopy:
    """An uncompressed copy of a shard, for a reader that cannot use the shard itself."""

    shard: ShardInfo
    file: ExportedFile
    defaults: bytes
    """An Example to put before each record. Parsers merge the two, and the record's own features win."""

    @classmethod
    def of(cls, index: ShardIndex, folder: str, defaults: bytes) -> "_ShardCopy":
        shard, defaults = index.shard, defaults if folder == names.TFDS_COPIES else b""
        num_bytes = index.plain_bytes + len(defaults) * shard.num_examples
        return cls(shard, ExportedFile(names.exported_path(folder, shard.path), num_bytes), defaults)


def export(path: PathLike, to: str, progress: Progress | None = None) -> ExportResult:
    """Writes the missing side files for "tfds" or "index". No file of the user's is replaced."""
    root = Dataset.open(path).root  # What is no dataset is refused before anything is put in it.
    output, out = Output(root, only_exports=True), path_of(root, [os.fspath(path)])
    with output.claim():
        dataset = Dataset.open(root)
        info, indexes = dataset.info, {each.shard: each for each in read_indexes(dataset, dataset.shards())}
        filled = [name for name, split in info.splits.items() if split.shards]
        splits = {name: [indexes[shard] for shard in dataset.shards(name)] for name in filled}
        defaults = tfds.default_labels(info) if to == "tfds" else b""
        # The splits that the reader cannot use as they are, each with the folder of its copy.
        folders = {name: names.PLAIN_COPIES for name in splits if info.compression != "none"}
        folders |= {name: names.TFDS_COPIES for name in splits if defaults and not info.splits[name].labelled}
        copies = [_ShardCopy.of(each, folders[name], defaults) for name in folders for each in splits[name]]
        if to == "tfds":
            texts, notes, code = tfds.side_files(info, splits, folders, out)
        else:
            texts, notes, code = _index_files(splits, folders, out)
        _write(copies, texts, dataset, output, progress or Progress())
    if names.PLAIN_COPIES in folders.values():
        copied = (
            f"{_READERS[to]} cannot read {info.compression} shards, so {out}/{names.PLAIN_COPIES} has a "
            "plain copy. Converting with --compression none saves that room."
        )
        notes.insert(0, copied)
    if empty := [name for name in info.splits if name not in splits]:
        notes.append(f"Left out for having no examples: {some(empty)}.")
    return ExportResult(files=list(texts), copies=[copy.file.path for copy in copies], notes=notes, code=code)


def _index_files(
    splits: Mapping[str, list[ShardIndex]], folders: Mapping[str, str], out: str
) -> tuple[dict[str, bytes], list[str], str]:
    """Returns the files of DALI and the `tfrecord` package by path, notes, and the code that reads them."""
    shards = [index for split in splits.values() for index in split]
    texts, notes = {}, []
    for index in shards:
        lines = (f"{start} {end - start}\n" for start, end in pairwise(index.bounds.tolist()))
        texts[names.exported_path(names.INDEXES, index.shard.path)] = "".join(lines).encode()
    if lone := [index.shard.path for index in shards if index.shard.num_examples == 1]:
        notes.append(
            "The tfrecord package fails on the index of a shard with one record, so give it None as the "
            f"index of {some(lone)}."
        )
    split = next(iter(splits))
    folder = f"{folders[split]}/{split}" if split in folders else names.split_folder(split)
    counts = [index.shard.num_examples for index in splits[split]]
    return texts, notes, _index_code(f"{out}/{folder}/", f"{out}/{names.INDEXES}/{split}/", counts)


def _index_code(shard_folder: str, index_folder: str, counts: list[int]) -> str:
    shards, lone = len(counts), [number for number, count in enumerate(counts) if count == 1]
    indexes, without_lone = "index_paths", ""
    if lone:
        indexes = "tfrecord_indexes"
        without_lone = f"{indexes} = [None if n in {lone} else path for n, path in enumerate(index_paths)]\n"
    return (
        f'stems = [f"data-{{number:05}}-of-{shards:05}" for number in range({shards})]\n'
        f'paths = [{literal(shard_folder)} + stem + ".tfrecord" for stem in stems]\n'
        f'index_paths = [{literal(index_folder)} + stem + ".index" for stem in stems]\n'
        f"{without_lone}"
        "# DALI: fn.readers.tfrecord(path=paths, index_path=index_paths, features=...)\n"
        f"# tfrecord: TFRecordDataset(paths[0], {indexes}[0])"
    )


def _write(
    copies: Sequence[_ShardCopy],
    texts: dict[str, bytes],
    dataset: Dataset,
    output: Output,
    progress: Progress,
) -> None:
    """Writes those that are missing. The texts come after the copies, which they point to."""
    root, listed = output.root, Exports.read(output.root)
    files = [copy.file for copy in copies] + [ExportedFile.of(*text) for text in texts.items()]
    _refuse_to_replace(root, [names.EXPORTS, *(file.path for file in files)], listed)
    are_there = prefetch.each(lambda file: file.is_in(root), files, remote=root.is_remote)
    missing = {file.path for file, is_there in zip(files, are_there, strict=True) if not is_there}
    copies = [copy for copy in copies if copy.file.path in missing]
    copied = {copy.shard for copy in copies}  # Copying a shard checks it too.
    unread = [shard for shard in dataset.shards() if shard not in copied]
    if missing and (problems := dataset.shard_problems(unread)):
        raise not_intact(root, problems)
    # Nothing appears until all has found room. The list comes first, so that each file is accounted for.
    staged = {names.EXPORTS: _stage(output, [Exports(root, [*listed.files, *files]).to_json()])}
    if copies:
        progress.start("Copying", sum(shard.num_examples for shard in copied))
        try:
            for copy in copies:
                records = (tfrecord.frame(copy.defaults + record) for record in dataset.records(copy.shard))
                staged[copy.file.path] = _stage(output, records)
                progress.advance(copy.shard.num_examples)
        finally:
            progress.finish()
    staged |= {path: _stage(output, [text]) for path, text in texts.items() if path in missing}
    for path, file in staged.items():
        output.confirm_claim()
        (root / path).parent.make_folder()
        file.move_to(root / path)


def _refuse_to_replace(root: Location, paths: list[str], listed: Exports) -> None:
    """Refuses to replace a file of the user's, or to write into a folder of theirs."""
    tops = dict.fromkeys(path.partition("/")[0] for path in paths)
    others = {other for top in tops if (root / top).exists() for other in listed.others_in(top)}
    if in_the_way := [each for each in sorted(others) if any(f"{p}/".startswith(f"{each}/") for p in paths)]:
        raise UsageError(
            f"The export would replace {some(in_the_way)} in {root}, which imagerecords did not write, or "
            "which changed since. Move that away, and export again."
        )


def _stage(output: Output, blocks: Iterable[bytes]) -> Location:
    """Writes a file into the scratch folder, which the next run clears if this one is killed."""
    staged = output.scratch / uuid.uuid4().hex
    with staged.open_output() as file:
        for block in blocks:
            file.write(block)
    return staged
