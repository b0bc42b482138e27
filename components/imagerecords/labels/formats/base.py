"""What a format is: it knows one tool's files, reads them into items, and may write them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

from imagerecords.errors import DataError
from imagerecords.images.geometry import Size
from imagerecords.labels.cells import Cell, clean
from imagerecords.labels.files import Broken, Content, File, sample
from imagerecords.labels.folder_names import split_of
from imagerecords.labels.index import Match, folder_of
from imagerecords.labels.listing import Listing
from imagerecords.labels.shapes import model
from imagerecords.labels.shapes.model import Annotation, Object
from imagerecords.labels.types import Segmentation
from imagerecords.options import split_names
from imagerecords.options.labels import DETECTION
from imagerecords.wording import count

Shape = TypeVar("Shape")


class Fault(NamedTuple):
    """Something that cannot be read, and costs only itself."""

    place: str
    problem: str


class Item(NamedTuple):
    """What a file says of one image, which has not been looked up."""

    file: File
    image: str = ""
    place: str = ""
    """Where in the file it stands, if that has several."""
    classes: Sequence[Any] | None = None
    """Those of the whole image, or None if nobody has labelled it."""
    annotation: Annotation | None = None
    faults: Sequence[Fault] = ()
    problem: str | None = None
    """Why the image must be rejected."""
    split: str | None = None
    columns: Mapping[str, Sequence[Cell]] | None = None
    """Whatever else is said of it, with a cell for each row."""

    @property
    def where(self) -> str:
        return self.place or self.file.name


class ExportedImage(NamedTuple):
    """What a format's writer is given. The objects are in pixels of the upright image."""

    path: str
    split: str | None
    size: Size
    objects: Sequence[Object] | None
    """None in a split that has no labels."""


class Format:
    """Reads shapes if its listing wants those, and else the classes of whole images."""

    name: ClassVar[str]
    """As `--label-format` takes it."""
    tool: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = (".json",)
    mark: ClassVar[re.Pattern[str]]
    """The start of each of its files holds this."""
    reads_shapes: ClassVar[bool] = True
    reads_classes: ClassVar[bool] = False
    has_file_per_image: ClassVar[bool] = False
    lists_every_image: ClassVar[bool] = True
    """Whether an image with no object is listed too, so that one which is not was never annotated."""
    has_class_masks: ClassVar[bool] = False
    adds_up: ClassVar[bool] = False
    """Whether several items of one image each give some of its objects. Otherwise they must agree."""

    def __init__(self, listing: Listing, claimed: list[File] | None = None) -> None:
        self.listing, self.files, self.options = listing, listing.files, listing.options.labels
        self.used: set[str] = set()
        self.classes: dict[str, None] = {}
        """In the order of their ids, where the tool gives ids."""
        self.has_lists = False
        """Whether the tool says that an image may have several classes, even if none here has."""
        self.splits: dict[str, set[int]] = defaultdict(set)
        self.mask_values: dict[str, str] = {}
        self.not_stored: Counter[str] = Counter()
        self.warnings: list[str] = []
        self._has_guessed_encoding = False
        self.claimed = self.claim() if claimed is None else claimed

    def claim(self) -> list[File]:
        """Returns the files that are in its format. One that `--labels` names may have any suffix."""
        found, given = self.files.candidates(*self.suffixes), self.files.given_singly
        if self.has_file_per_image:
            return found if any(map(self._is_marked, sample(found))) else []
        marked = list(filter(self._is_marked, dict.fromkeys(sample(found) + given)))
        return [file for file in marked if file in given] or sorted(marked, key=lambda file: file.name)

    def _is_marked(self, file: File) -> bool:
        return bool(self.mark.search(self.files.head(file)))

    @property
    def is_given(self) -> bool:
        return not set(self.claimed).isdisjoint(self.files.given)

    def has_shapes(self) -> bool:
        return self.reads_shapes

    def has_classes(self) -> bool:
        return not self.has_shapes()

    def default_task(self) -> str:
        """Returns the task that its shapes serve."""
        return DETECTION

    def names_its_folders(self) -> bool:
        """Tells whether the tool made the folders of images, which are then no classes."""
        return False

    def embedded_images(self) -> list[File]:
        """Returns those of its files that hold the only copy of their image."""
        return []

    def origin(self) -> str:
        files = count(len(self.claimed), "file") if self.claimed[1:] else self.claimed[0].name
        return f"{self.tool} in {files}"

    def items(self) -> Iterator[Item | Fault]:
        """Reads its files. A broken one costs its image if it is about one, and else ends the run."""
        for content in self.files.contents(self.claimed):
            try:
                found = list(self.parse(content))
            except Broken as problem:
                if not self.has_file_per_image:
                    raise _unusable(content, problem) from None
                is_own = self._is_marked(content.file) or self.find(Item(content.file))
                found = [Item(content.file, problem=str(problem).rstrip("."))] if is_own else []
            if found or not self.has_file_per_image:
                self.use(content)
            yield from found

    def parse(self, content: Content) -> Iterable[Item | Fault]:
        """Reads one file. It raises Broken if that is not as the tool writes it."""
        raise NotImplementedError

    def find(self, item: Item) -> Match | None:
        if self.has_file_per_image:
            return self.listing.index.of_file(item.file, item.image)
        return self.listing.index.named(item.image, item.file)

    @staticmethod
    def write(images: Sequence[ExportedImage], class_names: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yields the path and the text of each file of an export."""
        raise NotImplementedError

    def check_conflict(self, first: Item, second: Item) -> None:
        """May refuse two items that disagree on an image, which is otherwise rejected."""

    def with_shapes(
        self,
        item: Item,
        shapes: Iterable[Shape],
        parse: Callable[[Shape], Object | str | None],
        *,
        size: Size | None = None,
        in_fractions: bool = False,
        mask: File | None = None,
        place_of: Callable[[Shape], str] | None = None,
        group_of: Callable[[Shape], object] | None = None,
    ) -> Item:
        """Gives an item its objects. `parse` may name a kind of shape that is not stored, or raise Broken.

        The shapes of one class and one group make one object, unless each is to be painted at its own depth.
        """
        groups: dict[object, list[Object]] = {}
        faults, joins = [], group_of and not isinstance(self.listing.asked, Segmentation)
        for number, shape in enumerate(shapes, 1):
            try:
                found = parse(shape)
            except (Broken, msgspec.ValidationError) as problem:
                place = f"{item.where}{',' if item.place else ':'} shape {number}"
                faults.append(Fault(place_of(shape) if place_of else place, str(problem)))
                continue
            if isinstance(found, str):
                self.not_stored[found] += 1
            elif found:
                group = group_of(shape) if group_of and joins else None
                groups.setdefault(number if group is None else (found.name, group), []).append(found)
        objects = list(map(model.join_parts, groups.values()))
        return item._replace(annotation=Annotation(objects, size, in_fractions, mask), faults=faults)

    def listed(self, file: File, image: str, **fields: Any) -> Item:
        """Returns the item for an image that a file lists. Among several files, each may be a split's."""
        if self.claimed[1:] and self.listing.wants_shapes and not fields.get("split"):
            fields["split"] = split_of_file(file)
        return Item(file, clean(image), f"{file.name}: {clean(image)}", **fields)

    @contextmanager
    def required(self, file: File) -> Iterator[Content]:
        """Opens a file that many images depend on, and ends the run if it is broken."""
        content = self.files.content(file)
        try:
            yield content
        except Broken as problem:
            raise _unusable(content, problem) from None
        self.use(content)

    def holds(self, pattern: str) -> bool:
        """Tells whether any of its files has this anywhere in its text."""
        for file in self.claimed:
            with self.required(file) as content:
                if re.search(pattern, content.text):
                    return True
        return False

    def read_split_list(self, file: File, split: str) -> None:
        with self.required(file) as content:
            found = [self.listing.index.named(clean(line), file) for _, line in content.lines()]
        self.splits[split].update(each.images[0] for each in found if each and not each.images[1:])

    def use(self, content: Content) -> None:
        self.used.add(content.name)
        if content.warning and not self._has_guessed_encoding:
            self._has_guessed_encoding = True
            self.warnings.append(content.warning)


def split_of_file(file: File) -> str | None:
    return split_of(folder_of(file.path), file.stem)


def split_of_subset(subset: str) -> str:
    """Returns the split for a name that a tool lets people type. Without one, an image is for training."""
    is_unnamed = subset.lower() in ("", "default", "unassigned")
    return split_names.TRAIN if is_unnamed else split_names.from_any_text(subset)


def _unusable(content: Content, problem: Broken) -> DataError:
    cause = str(problem).rstrip(".")
    return DataError(f"Cannot use {content.name}: {cause}. Correct it, or export it again.")
