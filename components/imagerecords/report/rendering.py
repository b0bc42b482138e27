"""The Jinja environment of every page. It keeps the user's text short, escaped, and wholly visible."""

import base64
import functools
import hashlib
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import jinja2
from markupsafe import Markup
from PIL import Image

from imagerecords.storage import Location, PathLike
from imagerecords.wording import count, printable

_TEMPLATES = Path(__file__).parent / "templates"
_QUALITY = 75
_LONGEST_NAME = 100
_LONGEST_TEXT = 1200
_CODE = re.compile(r"(--[\w-]+(?: (?:exact|near[\w-]*|pad)\b)?|\w+\(\.\.\.\)[\w.]*\(\))")


def render_template(template: str, source: PathLike | Location | None = None, **values: object) -> str:
    """Renders a page about the dataset or model at `source`.

    Only the last part of that path is shown, since pages get passed around.
    """
    style = (_TEMPLATES / "report.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    subject = short_name(Location.of(source).name) if source else ""
    page = _environment().get_template(template)
    return page.render(style=style, style_digest=digest, subject=subject, **values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # Optimising takes longer than the one rendering.
    )
    environment.filters.update(
        name=short_name,
        jpeg_uri=functools.partial(data_uri, kind="jpeg"),
        without_folders=_without_folders,
        path=_path,
        with_code=_with_code,
        amount=count,
    )
    return environment


def encode(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=_QUALITY)
    return file.getvalue()


def data_uri(file: bytes, kind: str) -> Markup:
    return Markup(f"data:image/{kind};base64,{base64.b64encode(file).decode()}")


def _finalize(value: object) -> object:
    """Shortens a text, or groups a number's digits. Jinja calls it on all that a template prints."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _shorten(value, _LONGEST_TEXT)
    return f"{value:,}" if isinstance(value, int) else value


def short_name(text: str) -> str:
    return _shorten(text.replace("\n", "\\n"), _LONGEST_NAME)


def _path(text: str) -> Markup:
    """Returns a name whose lines break between folders."""
    return Markup("/<wbr>").join(short_name(text).split("/"))


def title_of(identifier: str) -> str:
    return identifier.replace("_", " ").capitalize()


def _with_code(advice: str) -> Markup:
    """Sets the flags and calls in our own advice as code."""
    pieces = enumerate(_CODE.split(advice))
    return Markup().join(Markup("<code>{}</code>").format(piece) if at % 2 else piece for at, piece in pieces)


def _without_folders(message: str, options: Mapping[str, object]) -> str:
    """Calls the files that options name by their names alone, since a report gets passed around."""
    for file in sorted(_absolute_paths(options), key=len, reverse=True):
        message = message.replace(file, file.rpartition("/")[2])
    return message


def _absolute_paths(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _absolute_paths(each)
    elif isinstance(value, str) and re.fullmatch(r"(\w+:/)?/.*[^/]", value):
        yield value


def _shorten(text: str, most: int) -> str:
    text = _without_middle(text, most)
    return text if text.isprintable() else _without_middle(printable(text), most)


def _without_middle(text: str, most: int) -> str:
    """Shortens a text in the middle, since both ends of a path say something."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
