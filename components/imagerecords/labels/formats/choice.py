"""Chooses the format of a set's label files, and whether its shapes or its whole images are read."""

import re
from dataclasses import replace
from operator import attrgetter

from imagerecords.errors import DataError, UsageError
from imagerecords.labels.files import File, Files
from imagerecords.labels.folder_names import ANNOTATION_FOLDER, is_container, resemblance, split_of
from imagerecords.labels.formats.base import Format
from imagerecords.labels.formats.box_table import BoxTables
from imagerecords.labels.formats.caffe import Caffe
from imagerecords.labels.formats.coco import Coco
from imagerecords.labels.formats.create_ml import CreateMl
from imagerecords.labels.formats.cvat import Cvat
from imagerecords.labels.formats.fiftyone import FiftyOne
from imagerecords.labels.formats.hugging_face import HuggingFace
from imagerecords.labels.formats.label_studio import LabelStudio
from imagerecords.labels.formats.labelme import LabelMe
from imagerecords.labels.formats.mask_files import MaskFiles, MaskTables, ObjectMasks
from imagerecords.labels.formats.open_images import OpenImages
from imagerecords.labels.formats.vertex import Vertex
from imagerecords.labels.formats.via import Via
from imagerecords.labels.formats.voc import Voc
from imagerecords.labels.formats.webdataset import WebDataset
from imagerecords.labels.formats.yolo import Yolo
from imagerecords.labels.index import without_suffix
from imagerecords.labels.listing import Listing
from imagerecords.labels.masks import find_mask_files
from imagerecords.labels.packed import packed_format
from imagerecords.labels.types import LABEL_TYPES, Boxes, Segmentation
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

FORMATS: dict[str, type[Format]] = {
    each.name: each
    for each in (
        *(Coco, Voc, Yolo, LabelMe, LabelStudio, Vertex, FiftyOne, Cvat, Caffe, OpenImages),
        *(Via, CreateMl, HuggingFace, WebDataset, BoxTables, MaskTables),
    )
}
_TABLES = ("table", "xlsx", "open-images")
_OF_ANNOTATIONS = re.compile(rf"{ANNOTATION_FOLDER.pattern}|\w+annot|voc20\d\d", re.IGNORECASE)
_MASK = Verdict(Reason.ANNOTATION, "it is a mask")

_SAMPLED = 3
_NUMBER = r"-?[\d.]+"
_DATUMARO = "Datumaro makes COCO of it: datum convert -if {} -i DIR -f coco_instances -o NEW -- --save-media"
_ARRAYS = "Load it in Python, and give the arrays to imagerecords.write_arrays."
# Each has a name, patterns for the path of one of its files and for the start of that, and a way out.
_NOT_READ = (
    ("Supervisely's", r"(^|/)ann/[^/]+\.json$", r'"(classTitle|geometryType)"', "Export it as COCO."),
    ("DOTA's", r"\.txt$", rf"(?m)^({_NUMBER} ){{8}}[A-Za-z][\w-]*( \d)?\s*$", _DATUMARO.format("dota")),
    ("KITTI's", r"\.txt$", rf"\A[A-Za-z]\w*( {_NUMBER}){{14}}", _DATUMARO.format("kitti_detection")),
    ("MOT's", r"(^|/)gt/gt\.txt$", rf"\A\d+(, ?{_NUMBER}){{6}}", _DATUMARO.format("mot_seq")),
    ("MNIST's IDX", r"idx[13][-.]ubyte(\.gz)?$", "", _ARRAYS),
    ("CIFAR's", r"(^|/)(data_batch_\d(\.bin)?|cifar-100-python/train)$", "", _ARRAYS),
    ("a pixel table's", r"\.csv$", r"(?i)\A[^\n]*\b(pixel_?\d+,pixel_?\d+|1x1,1x2)\b", _ARRAYS),
)


def choose_format(listing: Listing) -> tuple[Format | None, Format | None]:
    """Returns the format to read, if any, and one that is there too and is not read."""
    options, asked = listing.options.labels, listing.asked
    if listing.unpacked and not options.labels:
        if not (packed := packed_format(listing)) and listing.wants_shapes:
            raise _nothing_found(listing)
        return packed, None
    name = options.label_format
    is_implied = name in FORMATS and name not in _TABLES and not FORMATS[name].reads_classes
    if is_implied and asked and not listing.wants_shapes:
        raise UsageError(f"--label-format {name} has boxes, but --task is {asked.task}. Drop one.")
    may_have_shapes = listing.wants_shapes or not asked
    if may_have_shapes and not (options.labels or name or options.masks or options.layout == "classes"):
        refuse_other_formats(listing.files)
    names = {name, "table" if name in _TABLES else name} if name else FORMATS
    tried = [
        kind(listing)
        for kind in FORMATS.values()
        if kind.name in names
        if (may_have_shapes and kind.reads_shapes) or (kind.reads_classes and not listing.wants_shapes)
    ]
    claims = [each for each in tried if each.is_given] or [each for each in tried if each.claimed]
    of_shapes = [each for each in claims if may_have_shapes and each.has_shapes()]
    is_wanted = listing.wants_shapes if asked else is_implied or options.coordinates or options.box_format
    if is_wanted or (not asked and not _labels_whole_images(of_shapes, listing)):
        if format := _of_shapes(of_shapes, listing):
            return format, None
        if is_wanted:
            raise _nothing_found(listing)
    format, rival = _of_whole_images(claims, listing)
    return format, _for_shapes(of_shapes[0], []) if of_shapes else rival


def refuse_other_formats(files: Files) -> None:
    """Refuses a format that is known and not read, so that it is not taken for class folders."""
    for name, path, start, way_out in _NOT_READ:
        named = [file for file in files.around if re.search(path, file.path) and file.entry.size]
        for file in named[:: len(named) // _SAMPLED + 1]:
            if not start or re.search(start, files.head(file)):
                raise DataError(
                    f"{file.name} is in {name} format, which is not read. {way_out}\n"
                    "For the images without it, give --task classification or --task unlabelled."
                )


def _labels_whole_images(of_shapes: list[Format], listing: Listing) -> bool:
    """Tells whether something seems to give the whole images classes."""
    options, files = listing.options.labels, listing.files
    if any(each.has_classes() for each in of_shapes):
        return True
    if options.labels:
        are_files = len(files.given_singly) == len(files.by_option)
        has_names = any(file.suffix in (".yaml", ".yml", ".names", ".data") for file in files.given)
        return are_files and not (any(each.is_given for each in of_shapes) or (has_names and of_shapes))
    if options.label_format and of_shapes:
        return False
    claimed = {file for each in of_shapes for file in each.claimed}
    tables = (file for file in listing.conventional_tables if file not in claimed)
    # Roboflow gives the values of masks the name of a table of classes.
    tables = (file for file in tables if not files.head(file).startswith("Pixel Value"))
    has_tables = any(not listing.is_of_export(file) for file in tables)
    has_folders = _has_class_folders(listing) and not any(each.names_its_folders() for each in of_shapes)
    return options.layout == "classes" or options.has_label_pattern or has_tables or has_folders


def _of_whole_images(claims: list[Format], listing: Listing) -> tuple[Format | None, Format | None]:
    options = listing.options.labels
    claims = [each for each in claims if each.reads_classes and (each.is_given or not options.labels)]
    found = [each for each in claims if each.has_classes() or (each.is_given and not listing.wants_labels)]
    if options.labels and claims and not found:
        raise DataError(
            f"{claims[0].origin()} has boxes or other shapes, and no labels of whole images. Give --task "
            "detection for the boxes, or --task unlabelled for the images alone."
        )
    if not found and options.label_format not in (None, "table", "xlsx"):
        where = "no file of --labels" if options.labels else f"no file in {listing.source}"
        raise UsageError(
            f"--label-format is {options.label_format}, and {where} is in that format. "
            "Check the file, and any flags that name its columns, or leave --label-format out."
        )
    if not (options.labels or options.label_format):
        if not listing.wants_labels or options.layout == "classes" or options.has_label_pattern:
            return None, None
        has_folders = _has_class_folders(listing)
        used = [each for each in found if not has_folders or each.names_its_folders()]
        if not used or listing.conventional_tables:
            return None, next(iter(found), None)
        found = used
    format = _only(found)
    is_one_set = format and (format.is_given or format.has_file_per_image or not format.claimed[1:])
    if format and not (is_one_set or format.names_its_folders()):
        raise DataError(
            f"{listing.source} holds several exports of {format.tool}: "
            f"{some([f.name for f in format.claimed])}. Give those that are wanted with --labels."
        )
    return format, None


def _of_shapes(claims: list[Format], listing: Listing) -> Format | None:
    options = listing.options.labels
    if tables := next((each for each in claims if isinstance(each, MaskTables)), None):
        listed = (item.annotation.mask for item in tables.listed_masks if item.annotation)
        return _for_shapes(tables, list(filter(None, listed)))
    of_classes, found = find_mask_files(listing)
    wants_class_masks = isinstance(listing.asked, Segmentation) and not options.label_format
    if of_classes and (not claims or (wants_class_masks and not any(each.is_given for each in claims))):
        format = ObjectMasks(listing, of_classes)
        _for_shapes(format, found)
        has_objects = isinstance(listing.asked, Boxes) or (not options.mask_values and format.class_of)
        return format if has_objects else MaskFiles(format.listing, of_classes)
    if (only := _only(claims)) and options.mask_values:
        raise UsageError(
            f"--mask-values is for mask images, and the annotations are {only.tool}. Leave it out."
        )
    return only and _for_shapes(only, found)


def _only(claims: list[Format]) -> Format | None:
    if claims[1:]:
        ways = (
            f"\n  --label-format {each.name:<13} {some([f.name for f in each.claimed], 2)}" for each in claims
        )
        raise DataError(f"The labels could be those of several tools. Say which:{''.join(ways)}")
    return next(iter(claims), None)


def _for_shapes(format: Format, mask_files: list[File]) -> Format:
    """Gives a format the listing in which the task is fixed, masks are no images, and embedded images are."""
    format.listing = format.listing.for_task(format.listing.asked or LABEL_TYPES[format.default_task()])
    if mask_files:
        format.listing = _with_roles(format.listing, mask_files, [])
    if embedded := format.embedded_images():
        format.listing = _with_roles(format.listing, [], embedded)
    return format


def _with_roles(listing: Listing, mask_files: list[File], embedded: list[File]) -> Listing:
    inventory, by_path = listing.inventory, attrgetter("path")
    moved = {file.entry.path for file in (*mask_files, *embedded)}
    images = [entry for entry in inventory.images if entry.path not in moved]
    others = [entry for entry in inventory.others if entry.path not in moved]
    images += (file.entry._replace(verdict=None) for file in embedded)
    others += (file.entry._replace(verdict=_MASK) for file in dict.fromkeys(mask_files))
    inventory = replace(inventory, images=sorted(images, key=by_path), others=sorted(others, key=by_path))
    return replace(listing, inventory=inventory)


def _has_class_folders(listing: Listing) -> bool:
    folders = (holder.children for _, holder in listing.layout.holders)
    siblings = ([name for name in names if not _OF_ANNOTATIONS.fullmatch(name)] for names in folders)
    classes = {name for names in siblings if not resemblance(names) for name in names}
    classes = {name for name in classes if not (is_container(name) or split_of(name))}
    # Some sets have a folder for each image, with its masks.
    levels = next(iter(listing.paths), "").split("/")
    is_per_image = levels[-3:-1] == [without_suffix(levels[-1]), "images"]
    return (len(classes) > 1 and not is_per_image) or not classes.isdisjoint(listing.pinned_names)


def _nothing_found(listing: Listing) -> DataError:
    name = listing.options.labels.label_format
    what = f"annotations of --label-format {name}" if name else "boxes or masks"
    return DataError(
        f"Found no {what} in {some(listing.files.by_option) or listing.source}. The files of labelling tools "
        "are found below IMAGES. Name any that are elsewhere, or a table with xmin, ymin, xmax and ymax, "
        "with --labels, and name masks with --masks. A table without a header needs --box-format."
    )
