"""Why a file is not in the dataset. The values are in the format."""

from enum import Enum
from itertools import takewhile
from typing import NamedTuple

from imagerecords.wording import count


class Status(str, Enum):
    WRITTEN = "written"
    REJECTED = "rejected"
    IGNORED = "ignored"


class Reason(str, Enum):
    # These files are ignored, as they were never meant to be examples.
    HIDDEN = "hidden"
    SYSTEM_FILE = "system_file"
    NOT_AN_IMAGE = "not_an_image"
    UNSUPPORTED_FORMAT = "unsupported_format"
    OUTPUT_FOLDER = "output_folder"
    LINK_LOOP = "link_loop"
    EXCLUDED = "excluded"
    NO_PATTERN_MATCH = "no_pattern_match"
    NO_ROW = "no_row"
    NO_SPLIT = "no_split"
    DUPLICATE = "duplicate"
    ANNOTATION = "annotation"
    DROPPED = "dropped"
    FLAGGED = "flagged"
    NOT_SAMPLED = "not_sampled"
    OTHER_CLASS = "other_class"
    UNPACKED = "unpacked"
    # From here on files are rejected: they were meant as examples, and count against --max-bad.
    UNREADABLE = "unreadable"
    EMPTY_FILE = "empty_file"
    UNKNOWN_CONTENT = "unknown_content"
    DAMAGED = "damaged"
    TOO_MANY_PIXELS = "too_many_pixels"
    TOO_LARGE = "too_large"
    UNSUPPORTED_PIXELS = "unsupported_pixels"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    NO_LABEL = "no_label"
    BAD_LABEL = "bad_label"
    CONFLICTING_ROWS = "conflicting_rows"
    MISSING_FILE = "missing_file"
    AMBIGUOUS_ROW = "ambiguous_row"
    BAD_ANNOTATION = "bad_annotation"
    NO_IMAGE = "no_picture"
    NO_GROUP = "no_group"
    OTHER_KIND = "other_kind"
    CONFLICTING_COPIES = "conflicting_copies"
    UNREAD_FORMAT = "unread_format"

    @property
    def status(self) -> Status:
        return Status.IGNORED if self in _IGNORED else Status.REJECTED


_IGNORED = frozenset(takewhile(lambda reason: reason is not Reason.UNREADABLE, Reason))

# One such file, and several. A folder that is ignored whole counts as one.
_PHRASES: dict[str, tuple[str, str]] = {
    Reason.HIDDEN: ("hidden file or folder", "hidden files or folders"),
    Reason.SYSTEM_FILE: ("system file or folder", "system files or folders"),
    Reason.NOT_AN_IMAGE: ("file that is not an image", "files that are not images"),
    Reason.UNSUPPORTED_FORMAT: (
        "file in another format beside its image",
        "files in other formats beside their images",
    ),
    Reason.OUTPUT_FOLDER: ("folder that imagerecords writes to", "folders that imagerecords writes to"),
    Reason.LINK_LOOP: ("link to a folder above it", "links to folders above them"),
    Reason.EXCLUDED: ("file or folder that --exclude names", "files or folders that --exclude names"),
    Reason.NO_PATTERN_MATCH: (
        "image that --path-pattern does not match",
        "images that --path-pattern does not match",
    ),
    Reason.NO_ROW: ("image that no table lists", "images that no table lists"),
    Reason.NO_SPLIT: ("image in none of the given splits", "images in none of the given splits"),
    Reason.DUPLICATE: ("duplicate", "duplicates"),
    Reason.ANNOTATION: ("annotation or mask file", "annotation or mask files"),
    Reason.DROPPED: ("image that a correction drops", "images that corrections drop"),
    Reason.FLAGGED: ("image that --drop leaves out", "images that --drop leaves out"),
    Reason.NOT_SAMPLED: ("image outside the sample", "images outside the sample"),
    Reason.OTHER_CLASS: ("image of a class that is not kept", "images of classes that are not kept"),
    Reason.UNPACKED: ("file that the images were unpacked from", "files that the images were unpacked from"),
    Reason.UNREADABLE: ("file that cannot be read", "files that cannot be read"),
    Reason.EMPTY_FILE: ("empty file", "empty files"),
    Reason.UNKNOWN_CONTENT: ("file that is an image only by name", "files that are images only by name"),
    Reason.DAMAGED: ("damaged image", "damaged images"),
    Reason.TOO_MANY_PIXELS: ("image with too many pixels", "images with too many pixels"),
    Reason.TOO_LARGE: ("file that is too large", "files that are too large"),
    Reason.UNSUPPORTED_PIXELS: (
        "image whose kind of pixels is not read",
        "images whose kind of pixels is not read",
    ),
    Reason.CRASHED: ("image that crashed its decoder", "images that crashed their decoder"),
    Reason.TIMED_OUT: ("image that took too long", "images that took too long"),
    Reason.NO_LABEL: ("image without a label", "images without a label"),
    Reason.BAD_LABEL: ("image whose label cannot be used", "images whose labels cannot be used"),
    Reason.CONFLICTING_ROWS: ("image whose rows disagree", "images whose rows disagree"),
    Reason.MISSING_FILE: ("row whose image is missing", "rows whose images are missing"),
    Reason.AMBIGUOUS_ROW: ("row that fits several images", "rows that each fit several images"),
    Reason.BAD_ANNOTATION: ("broken annotation", "broken annotations"),
    Reason.NO_IMAGE: ("annotation without its image", "annotations without their images"),
    Reason.NO_GROUP: ("image without the tag to group by", "images without the tag to group by"),
    Reason.OTHER_KIND: ("image of another type or other bands", "images of another type or other bands"),
    Reason.CONFLICTING_COPIES: ("file whose copy has another label", "identical files with different labels"),
    Reason.UNREAD_FORMAT: ("image in a format that is not read", "images in formats that are not read"),
}


def phrases(reason: str) -> tuple[str, str]:
    """Returns the words for one file with this reason, and for several. A later release may know more."""
    return _PHRASES.get(reason, (f"file marked {reason}", f"files marked {reason}"))


def counted(reason: str, number: int) -> str:
    return count(number, *phrases(reason))


def annotations_apart(ignored: dict[str, int]) -> tuple[dict[str, int], dict[str, int]]:
    """Splits off the files of annotations and records, which were read, and so not really ignored."""
    read = (Reason.ANNOTATION.value, Reason.UNPACKED.value)
    others = {reason: number for reason, number in ignored.items() if reason not in read}
    return others, {reason: ignored[reason] for reason in ignored.keys() - others.keys()}


class Verdict(NamedTuple):
    reason: Reason
    detail: str


class Rejection(Exception):
    """A file is unfit. That is data for the catalog; any other exception ends the run."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail
