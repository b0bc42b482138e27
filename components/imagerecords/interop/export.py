"""Writes the side files that other readers need. It can be stopped at any moment, and repeated."""

import os
import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from imagerecords.dataset import names
from imagerecords.dataset.exports import ExportedFile, Exports
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.verify import check_shards
from imagerecords.errors import UsageError
from imagerecords.interop import side_files, tfds
from imagerecords.interop.side_files import ExportPlan
from imagerecords.runners.progress import Progress
from imagerecords.show.code import path_of
from imagerecords.stages.output import Output
from imagerecords.storage import Location, PathLike, prefetch
from imagerecords.wording import some

_PLANS = {"tfds": tfds.plan, "index": side_files.plan_index}


@dataclass(frozen=True, kw_only=True)
class ExportResult:
    files: list[str]
    """These paths, and those of the copies, are relative to the dataset's folder."""
    copies: list[str]
    """The copies of shards, which the reader takes in their place."""
    notes: list[str]
    code: str


def export(path: PathLike, to: str, progress: Progress | None = None) -> ExportResult:
    """Writes the missing side files for "tfds" or "index". No file of the user's is replaced."""
    root = Dataset.open(path).root  # What is no dataset is refused before anything is put in it.
    output = Output(root, only_exports=True)
    with output.claim():
        dataset = Dataset.open(root)
        indexes = {each.shard: each for each in dataset.indexes(dataset.shards())}
        splits = {name: [indexes[each] for each in dataset.shards(name)] for name in dataset.info.splits}
        filled = {name: split for name, split in splits.items() if split}
        planned = _PLANS[to](dataset.info, filled, path_of(root, [os.fspath(path)]))
        _write(planned, dataset, output, progress or Progress())
    notes = planned.notes
    if empty := [name for name in splits if name not in filled]:
        notes = [*notes, f"Left out for having no examples: {some(empty)}."]
    return ExportResult(
        files=list(planned.texts),
        copies=[copy.file.path for copy in planned.copies],
        notes=notes,
        code=planned.code,
    )


def _write(planned: ExportPlan, dataset: Dataset, output: Output, progress: Progress) -> None:
    root, listed = output.root, Exports.read(output.root)
    files = [copy.file for copy in planned.copies]
    files += [ExportedFile.of(*text) for text in planned.texts.items()]
    _refuse_to_replace(root, [names.EXPORTS, *(file.path for file in files)], listed)
    are_there = prefetch.each(lambda file: file.is_in(root), files, remote=root.is_remote)
    missing = {file.path for file, is_there in zip(files, are_there, strict=True) if not is_there}
    copies = [copy for copy in planned.copies if copy.file.path in missing]
    if missing:  # Copying a shard checks it too.
        copied = {copy.index.shard for copy in copies}
        check_shards(dataset, [shard for shard in dataset.shards() if shard not in copied])
    # Nothing appears until all has found room. The list comes first, so that each file is accounted for.
    staged = {names.EXPORTS: _stage(output, [Exports(root, [*listed.files, *files]).to_json()])}
    if copies:
        progress.start("Copying", sum(copy.index.shard.num_examples for copy in copies))
        try:
            for copy in copies:
                staged[copy.file.path] = _stage(output, copy.records(dataset))
                progress.advance(copy.index.shard.num_examples)
        finally:
            progress.finish()
    staged |= {path: _stage(output, [text]) for path, text in planned.texts.items() if path in missing}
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
