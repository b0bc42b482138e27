"""What the name of a folder or a file says about it, apart from being a class."""

import functools
import re
from collections.abc import Collection

from imagerecords.options import split_names

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_CONTAINER = (
    r"data(set)?|(jpe?g|png)?(images?|imgs?)|photos?|pictures?|pics|jpe?gs?|pngs?|rgb|set|all|raw|media"
    r"|(file|frame|sample|scan|tile|crop|input|original)s|input"
)
# These are parts of a set too, but have no meaning that is agreed on.
_NO_CLASS = r"pred(ict(ions?)?)?|infer(ence)?|unlabell?ed|h[eo]ldout|trainval"
_OTHER_PART = re.compile(rf"{_NO_CLASS}|unseen|submission|query|gallery|evaluation|validate|tests|extra")

_YEAR, _MONTH, _DAY = r"(19|20)\d\d", "(0?[1-9]|1[0-2])", r"([0-2]?\d|3[01])"
_DATE = re.compile(
    rf"({_YEAR}[-_. ]{_MONTH}([-_. ]{_DAY})?|{_DAY}[-_. ]{_DAY}[-_. ]{_YEAR}"
    rf"|{_YEAR}(0[1-9]|1[0-2])[0-3]\d)(\D.*)?"
)
_PART = re.compile(
    r"(.*[\W_])?(part|batch|chunk|shard|fold|folder|subset|set|split|volume|vol|dis[ck]|archive|data|images?|imgs?"
    r"|photos|span)[\W_]*\d+([\W_]*of[\W_]*\d+)?"
    r"|\d{3}(apple|canon|nikon|olymp|msdcf|gopro|media|andro|_pana|_fuji)",
    re.IGNORECASE,
)
_IMAGE_FOLDER = re.compile(r"(jpe?g|png)?[\W_]*(images?|imgs?)|jpe?g", re.IGNORECASE)
_OVERLAYS = re.compile(r"annot|^anns?$|mask|label|^seg|trimap|^gt|ground|depth|thumb", re.IGNORECASE)

MASK_WORDS = (
    r"(?:mask|seg(?:mentation|mask|map)?|gt|ground[-_ ]?truth|label|anno(?:t|tation)?|trimap|superpixel)s?"
)
MASK_AFFIX = re.compile(
    rf"(?:[-_. ]|(?<=\d)){MASK_WORDS}(?:[-_ ]?\d{{1,2}})?$|^{MASK_WORDS}[-_. ]", re.IGNORECASE
)
MASK_FOLDER = re.compile(rf"(?:[\w -]+[-_ ])?{MASK_WORDS}(?:[-_ ](?:png|tiff?))?", re.IGNORECASE)
ANNOTATION_FOLDER = re.compile(
    rf"{MASK_FOLDER.pattern}|segmentation\w*|gtfine|(train|val|test)annot", re.IGNORECASE
)
_ANNOTATION_WORDS = re.compile(
    rf"(?i){MASK_WORDS}|segmentation(class|object)\w*|gtfine|leftimg8bit|anns?|xmls?|txts?|jsons?"
    r"|yolo|voc|obj|class"
)
IMAGE_AFFIX = re.compile(r"[-_. ](?:image|img|rgb|sat|leftimg8bit)$|^(?:image|img|rgb)[-_. ]", re.IGNORECASE)

SPLITS = "splits"
MOST_SPLITS = 6
"""Among more folders than this, one that is called train is a vehicle."""


def splits_named(name: str) -> set[str]:
    """Returns the well-known splits that a name mentions, as `cars_train` and `valset` do."""
    return set(filter(None, (split_names.well_known(_stem(word)) for word in _words(name))))


def is_container(name: str, split: str | None = None) -> bool:
    """Tells whether a name says only that there are images inside, perhaps those of this split."""
    words = _words(name)
    return bool(words) and all(
        re.fullmatch(_CONTAINER, word) or (split and split_names.well_known(_stem(word)) == split)
        for word in words
    )


def is_seldom_a_class(name: str) -> bool:
    """Tells whether a name is that of a part of a set, and of little else. `train` and `valid` are not."""
    return bool(re.fullmatch(rf"{_NO_CLASS}|val|validation|eval|test", "".join(_words(name))))


def topic_of(name: str) -> str:
    """Returns what a folder's name says, apart from whether it holds images or annotations."""
    if _ANNOTATION_WORDS.fullmatch(name) or is_container(name):
        return ""
    parts = re.split(r"[-_. ]+", re.sub(r"(?i)annot$", "", name))
    return "_".join(each for each in parts if not (_ANNOTATION_WORDS.fullmatch(each) or is_container(each)))


@functools.lru_cache(maxsize=4096)
def split_of(path: str, file_stem: str = "") -> str | None:
    """Returns the split that a file's stem mentions, or else that of the last folder which is named as one.

    `train2017`, `val_labels` and `obj_train_data` are splits. The folder `toy_train` is a class.
    """
    if len(splits := splits_named(file_stem)) == 1:
        return min(splits)
    for topic in map(topic_of, reversed(path.split("/"))):
        if len(splits := splits_named(topic)) == 1 and is_container(topic, min(splits)):
            return min(splits)
    return None


def resemblance(names: Collection[str]) -> str | None:
    """Returns what these sibling folders look like, if not like classes."""

    def most_match(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(1 for name in names if pattern.fullmatch(name)) > max(len(names), 2)

    if most_match(_DATE):
        return "dates"
    if most_match(_PART):
        return "numbered parts"
    if any(map(_IMAGE_FOLDER.fullmatch, names)) and any(map(_OVERLAYS.search, names)):
        return "images beside their annotations"
    return SPLITS if _are_like_splits(names) else None


def _are_like_splits(names: Collection[str]) -> bool:
    """Tells whether several parts of a set are named. One proves nothing: ImageNet has a test tube."""
    if all(split_names.well_known(name.rstrip("0123456789_- ")) for name in names):
        return True
    if len(names) <= MOST_SPLITS and len({split_names.well_known(name) for name in names} - {None}) > 1:
        return True
    mentions = [
        splits_named(name) or set(filter(_OTHER_PART.fullmatch, [*_words(name), "".join(_words(name))]))
        for name in names
    ]
    is_common = 2 * len(list(filter(None, mentions))) >= len(names)
    return is_common and len(set().union(*mentions)) > 1 and any(map(splits_named, names))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _stem(word: str) -> str:
    return re.sub(rf"(?<=.)({_CONTAINER})$", "", word)
