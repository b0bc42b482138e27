"""Labels in a small file beside each image: WebDataset's .cls, and LabelMe's flags."""

from dataclasses import replace

from imagerecords.errors import DataError
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.cells import Names, clean
from imagerecords.labels.formats.labelme import LabelMe, flags_in
from imagerecords.labels.formats.pool import Pool
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import LabelReader, Listing
from imagerecords.labels.tables.passed_over import class_folders


class Sidecars(LabelReader):
    def __init__(self, pool: Pool, files: list[File], origin: str) -> None:
        self._pool, self._files, self._origin = pool, files, origin

    @classmethod
    def detect(cls, listing: Listing, known: LabelTable) -> "Sidecars | None":
        options, pool = listing.options.labels, Pool(listing)
        if not options.wants_own_labels or options.layout == "classes":
            return None
        if files := pool.candidates(".cls"):
            found = cls(pool, files, "WebDataset's .cls files")
        elif (files := LabelMe.claim(pool)) and LabelMe(pool, files).also_labels_images():
            found = cls(pool, files, "LabelMe's flags")
        else:
            return None
        return None if class_folders(listing) else found

    def read(self, known: LabelTable) -> LabelTable:
        labels: dict[int, Names] = {}
        for content in self._pool.contents(self._files):
            if len(images := self._pool.finder.of_file(content.file).images) == 1 and (
                names := _labels(content)
            ):
                labels[images[0]] = names
        found = LabelTable.of(len(known), labels=labels)
        has_lists = any(each[1:] for each in labels.values())
        return replace(
            found,
            has_lists=has_lists,
            label_origins=(self._origin,),
            why_unlabelled="no file beside it gives one",
        )


def _labels(content: Content) -> Names:
    if content.file.suffix != ".cls":
        return tuple(name for name, is_ticked in flags_in(content).items() if is_ticked)
    try:
        return tuple(clean(line) for _, line in content.lines())
    except Broken as problem:
        raise DataError(f"Cannot use {content.file.name}: {problem}. Correct it.") from None
