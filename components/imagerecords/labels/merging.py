"""Joins several inputs, each of which was labelled by its own rules, under one vocabulary."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset import catalog
from imagerecords.dataset.features import META_PREFIX
from imagerecords.errors import DataError
from imagerecords.images.inventory import Inventory
from imagerecords.images.masks import IGNORE
from imagerecords.labels.class_choice import ClassChoice
from imagerecords.labels.label_table import Grouping
from imagerecords.labels.read import LabelSummary
from imagerecords.labels.shapes.annotating import Annotations
from imagerecords.labels.shapes.model import IGNORED_CLASS
from imagerecords.labels.vocabulary import about_alike_names
from imagerecords.options import Options, split_names
from imagerecords.options.splits import NUMBERED_GROUP, SplitOptions
from imagerecords.sources.base import Entry
from imagerecords.sources.opening import MergedSource
from imagerecords.storage import Location
from imagerecords.wording import some

ORIGIN = META_PREFIX + "origin"


class Listed(NamedTuple):
    images: pa.Table
    others: pa.Table
    labels: LabelSummary
    inventory: Inventory
    choice: ClassChoice


def options_for(name: str, inputs: MergedSource, options: Options) -> Options:
    """Returns the options for one input. A table that lies in an input is for that one alone."""
    folders = {each: f"{location.uri}/" for each, (location, _) in inputs.inputs.items()}

    def is_own(table: object) -> bool:
        uri = Location.of(table).uri if isinstance(table, str) else ""
        return uri.startswith(folders[name]) or not uri.startswith(tuple(folders.values()))

    labels = replace(options.labels, labels=tuple(filter(is_own, options.labels.labels)))
    if options.labels.labels and not labels.labels:
        labels = replace(labels, label_column=(), path_column=None, label_format=None)
    return replace(options, labels=labels)


def merge_inputs(parts: Mapping[str, Listed], options: SplitOptions, spans: Sequence[str] = ()) -> Listed:
    """Returns them as one. The first keeps its class ids, and the new classes of each other one follow.

    Those that are `spans` and give no splits are left for the plan to divide.
    """
    summaries = {name: each.labels for name, each in parts.items()}
    first = next(iter(parts.values()))
    if len(tasks := {each.type.task: name for name, each in summaries.items()}) > 1:
        each = " and ".join(f"{name!r} is for {task}" for task, name in tasks.items())
        raise DataError(
            f"A dataset has one task, but {each}. Give the --task that fits all, or convert them apart."
        )
    names = list(dict.fromkeys(name for each in summaries.values() for name in each.class_names))
    splits = {split for each in summaries.values() for split in each.given_splits}
    warnings = [f"In {name}: {warning}" for name, each in summaries.items() for warning in each.warnings]
    if splits and (unsplit := [name for name, each in summaries.items() if not each.given_splits]):
        splits.add(split_names.TRAIN)
        if (unsplit := [name for name in unsplit if name not in spans]) and not options.resplit:
            warnings.append(
                f"{some(unsplit)} gives no splits, so its images are in train. --resplit assigns all anew."
            )
    if len(names) > len(first.labels.class_names):
        warnings += about_alike_names(names)
    parts = {name: renumber_classes(each, names) for name, each in parts.items()}
    tables = [_images_of(name, each, bool(splits) and name not in spans) for name, each in parts.items()]
    if len(spans) == len(parts):  # The records of several spans must fit the schema of one.
        tables = [each.drop([ORIGIN]) for each in tables]
    kept = {field.name: field.type for each in tables for field in each.schema}
    for at, summary in enumerate(summaries.values()):
        # Inspection fills in a DICOM tag, so it stands for a column that another input keeps.
        for name in (META_PREFIX + tag for tag in summary.tags):
            if name in kept and name not in tables[at].column_names:
                tables[at] = tables[at].append_column(name, pa.nulls(len(tables[at]), kept[name]))
    if lacking := sorted(name for name in kept if any(name not in each.column_names for each in tables)):
        warnings.append(
            f"Not every input has {some([name.removeprefix(META_PREFIX) for name in lacking])}, so "
            "that is not kept."
        )
    labels = replace(
        first.labels,
        description="; ".join(f"{name}: {each.description}" for name, each in summaries.items()),
        class_names=names,
        given_splits=split_names.in_order(splits),
        warnings=warnings,
        grouping=_grouping([each.grouping for each in summaries.values() if each.grouping]),
        missing=tuple(what for each in summaries.values() for what in each.missing),
        annotations=_annotations(list(parts.values())),
        classes_read=frozenset().union(*(each.classes_read for each in summaries.values())),
        tags=max((each.tags for each in summaries.values()), key=len),
    )
    others = pa.concat_tables(_below(name, each.others) for name, each in parts.items())
    return Listed(_join_tables(tables, lacking), others, labels, _inventory(parts), first.choice)


def _grouping(own: Sequence[Grouping]) -> Grouping | None:
    if not own:
        return None
    return Grouping(
        " and ".join(dict.fromkeys(each.origin for each in own)),
        is_private=any(each.is_private for each in own),
        is_automatic=all(each.is_automatic for each in own),
        is_by_lesion=all(each.is_by_lesion for each in own),
    )


def _below(name: str, table: pa.Table) -> pa.Table:
    folder, slash = pa.scalar(name, catalog.TEXT), pa.scalar("/", catalog.TEXT)
    paths = pc.binary_join_element_wise(folder, table["path"], slash)
    return table.set_column(table.column_names.index("path"), "path", paths)


def renumber_classes(part: Listed, names: list[str]) -> Listed:
    """Gives the classes the ids that they have in `names`, which lists them all."""
    table, labels, places = part.images, part.labels, {name: at for at, name in enumerate(names)}
    new, annotations = [places[name] for name in labels.class_names], labels.annotations
    if "label_ids" in table.column_names and new != list(range(len(new))):
        lists = (own and sorted(new[each] for each in own) for own in catalog.column(table, "label_ids"))
        table = catalog.update(table, np.arange(len(table)), {"label_ids": list(lists)})
    if annotations:
        ids = {name: new[old] if old < len(new) else old for name, old in annotations.ids.items()}
        annotations = replace(annotations, ids=ids)
    return part._replace(images=table, labels=replace(labels, class_names=names, annotations=annotations))


def _images_of(name: str, part: Listed, has_splits: bool) -> pa.Table:
    """Returns an input's rows as they are among the others'."""
    table = _below(name, part.images)
    cells: dict[str, object] = {ORIGIN: pa.repeat(pa.scalar(name, catalog.TEXT), len(table))}
    # Each dataset counts its patients from 1.
    cells["group"] = pc.replace_substring_regex(
        table["group"], NUMBERED_GROUP, name.replace("\\", "\\\\") + "/\\0"
    )
    if has_splits and not part.labels.given_splits:
        cells["split"] = pa.repeat(pa.scalar(split_names.TRAIN, catalog.TEXT), len(table))
    return catalog.update(table, np.arange(len(table)), pa.table(cells))


def _join_tables(tables: Sequence[pa.Table], lacking: Sequence[str]) -> pa.Table:
    """Joins the tables. A kept column that holds numbers in one and text in another becomes text."""
    columns = {}
    for name in (name for name in tables[0].column_names if name not in lacking):
        kinds = {each[name].type for each in tables}
        if len(kinds) > 1 and any(map(pa.types.is_list, kinds)):
            raise DataError(
                f"The inputs hold different kinds of list in {name.removeprefix(META_PREFIX)!r}. "
                "Make them alike."
            )
        kind = kinds.pop() if len(kinds) == 1 else catalog.TEXT if catalog.TEXT in kinds else pa.float64()
        columns[name] = pa.chunked_array(
            [chunk.cast(kind, safe=False) for each in tables for chunk in each[name].chunks], kind
        )
    return pa.table(columns)


def _annotations(parts: Sequence[Listed]) -> Annotations | None:
    starts = accumulate((len(each.images) for each in parts), initial=0)
    found = [(at, own) for at, part in zip(starts, parts, strict=False) if (own := part.labels.annotations)]
    if not found:
        return None
    ignored = {(str(IGNORE), IGNORED_CLASS)}
    if len({(each.are_mask_files, frozenset(each.mask_values.items() - ignored)) for _, each in found}) > 1:
        raise DataError(
            "The inputs' masks do not mean the same: only some are images, or their values differ. Give one "
            "--mask-values for all, or convert each and load the datasets as a list."
        )
    return replace(
        found[0][1],
        by_image={start + row: one for start, each in found for row, one in each.by_image.items()},
        unannotated=[start + row for start, each in found for row in each.unannotated],
        ids={name: number for _, each in found for name, number in each.ids.items()},
    )


def _inventory(parts: Mapping[str, Listed]) -> Inventory:
    images: list[Entry] = []
    others: list[Entry] = []
    for name, part in parts.items():
        images += (entry._replace(path=f"{name}/{entry.path}") for entry in part.inventory.images)
        others += (entry._replace(path=f"{name}/{entry.path}") for entry in part.inventory.others)
    idle = [set(each.inventory.idle_excludes) for each in parts.values()]
    return Inventory(images, others, [], sorted(set.intersection(*idle)))
