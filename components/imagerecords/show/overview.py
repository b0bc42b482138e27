"""Gathers what `show` prints: counts, damage, the first records, and the code that reads them."""

from collections.abc import Sequence
from dataclasses import dataclass

from imagerecords.dataset.foreign.files import split_of
from imagerecords.dataset.foreign.hints import Hints
from imagerecords.dataset.foreign.layout import Layout
from imagerecords.dataset.foreign.record_file import Damage
from imagerecords.errors import UsageError
from imagerecords.show.code import load_call, parser
from imagerecords.show.foreign import read_foreign
from imagerecords.show.inputs import Count, Inputs, count, find_inputs, is_small
from imagerecords.show.records import Interpretation, Record, first_records, shard_files, spread

_SAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class SplitCount:
    name: str | None
    num_examples: int | None
    num_files: int
    num_bytes: int
    compressions: list[str]
    damaged: bool


@dataclass(frozen=True, kw_only=True)
class Overview:
    inputs: Inputs
    splits: list[SplitCount]
    checked: bool
    """Whether every record was read."""
    damage: list[Damage]
    split: str | None
    """The first split with records, which the fields below are about."""
    records: list[Record]
    meaning: Interpretation
    notes: list[str]
    load: str | None
    tensorflow: str | None

    @property
    def samples(self) -> list[Record]:
        return spread(self.records, _SAMPLES)


def overview(paths: Sequence[str], split: str | None, hints: Hints, *, read_all: bool) -> Overview:
    inputs = find_inputs(paths, split)
    if inputs.dataset and hints != Hints():
        raise UsageError(
            f"--key, --shape, --dtype and --num-classes describe foreign records, and {inputs.dataset.root} "
            "describes itself. Leave them out."
        )
    early: list[Damage] = []
    sampled = ((name, first_records(inputs.files_of(name), early.append)) for name in inputs.splits)
    split, records = next((each for each in sampled if each[1]), (None, []))
    meaning, code_files = Interpretation(), inputs.files_of(split)
    if (dataset := inputs.dataset) and split:
        meaning = Interpretation(layout=Layout.of_split(dataset.info, split))
        code_files = shard_files(dataset.root, dataset.info, split)
    elif records:
        meaning = read_foreign(records, hints)
    checked = read_all or is_small(inputs.opened)
    counts = count(inputs.opened, in_full=checked)
    found = [*inputs.damage, *early, *(each.damage for each in counts if each.damage)]
    damage = list({each.file: each for each in found}.values())
    notes = list(meaning.notes)
    shown = {item.file.location for item in inputs.opened}
    if any(file.location not in shown for file in code_files):
        notes.append("The code reads the whole split.")
    if not checked:
        notes.append("The files are large, so not every record was read. --all counts and checks them all.")
    return Overview(
        inputs=inputs,
        splits=[_split_count(name, counts, damage) for name in inputs.splits],
        checked=checked,
        damage=damage,
        split=split,
        records=records,
        meaning=meaning,
        notes=notes,
        load=load_call(inputs, split, meaning),
        tensorflow=parser(code_files, paths, records, meaning) if records else None,
    )


def _split_count(name: str | None, counts: Sequence[Count], damage: Sequence[Damage]) -> SplitCount:
    own = [each for each in counts if each.item.split == name]
    files = [each.item.file for each in own]
    known = [each.records for each in own if each.records is not None]
    return SplitCount(
        name=name,
        num_examples=sum(known) if len(known) == len(own) else None,
        num_files=len(own),
        num_bytes=sum(file.num_bytes for file in files),
        compressions=sorted({file.compression for file in files}),
        damaged=any(each.file and split_of(each.file) == name for each in damage),
    )
