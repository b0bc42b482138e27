"""Takes splits and labels from folders, where nothing else gave them."""

from dataclasses import dataclass, replace

from imagerecords.labels import class_folders
from imagerecords.labels.cells import Names
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import LabelReader, Listing
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_OUTSIDE = Verdict(Reason.NO_LABEL, "it is outside every split folder")


@dataclass(frozen=True)
class Folders(LabelReader):
    listing: Listing

    @classmethod
    def detect(cls, listing: Listing, known: LabelTable) -> "Folders":
        return cls(listing)

    def read(self, known: LabelTable) -> LabelTable:
        layout = self.listing.layout
        if not layout.has_splits:
            inner = {} if any(known.splits) else class_folders.splits_within_classes(layout.top)
            return replace(
                LabelTable.of(len(known), splits=inner), split_origins=("split folders",) * bool(inner)
            )
        splits: dict[int, str | None] = {}
        used: dict[str | None, list[str]] = {}
        for name, (split, holder) in zip(layout.top.children, layout.holders, strict=True):
            if images := [image for image in holder.all_images() if known.splits[image] is None]:
                used.setdefault(split, []).append(name)
                splits |= dict.fromkeys(images, split)
        outside = {image: _OUTSIDE for image in layout.top.images if known.splits[image] is None}
        return replace(
            LabelTable.of(len(known), splits=splits, verdicts=outside),
            split_origins=("split folders",) if used else (),
            warnings=tuple(
                f"The folders {some(names)} all became the split {split!r}. To keep them apart, rename one."
                for split, names in used.items()
                if len(names) > 1
            ),
        )

    def read_within_splits(self, known: LabelTable) -> LabelTable:
        """Labels the images that have no label yet, except in the splits that tables have settled."""
        is_open = (known.is_live & (known.label_counts < 0) & self.listing.wants_labels).tolist()
        labels: dict[int, Names] = {}
        used = []
        for _, holder in self.listing.layout.holders:
            before = len(labels)
            for name, folder in holder.children.items():
                images = (image for image in folder.all_images() if is_open[image])
                labels |= dict.fromkeys(
                    (i for i in images if known.splits[i] not in known.settled_splits), (name,)
                )
            if len(labels) > before:
                used.append(holder)
        if not used:
            return LabelTable.of(len(known))
        filled = frozenset(name for holder in used for name in holder.children)
        empty = {name for holder in used for name in holder.empty_children} - filled
        if not self._is_trusted():
            class_folders.judge(
                used, in_splits=self.listing.layout.has_splits, is_globbed=self.listing.source.is_globbed
            )
        return replace(
            LabelTable.of(len(known), labels=labels),
            folder_classes=filled | empty,
            empty_classes=tuple(sorted(empty)),
            label_origins=("class folders",),
            why_unlabelled="it is outside every class folder",
        )

    def _is_trusted(self) -> bool:
        pinned = self.listing.pinned.names if self.listing.pinned else ()
        on_top = {name for _, holder in self.listing.layout.holders for name in holder.children}
        return self.listing.options.labels.layout == "classes" or not on_top.isdisjoint(pinned)
