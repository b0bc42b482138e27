"""A dataset's summary as HTML. Its text takes the page's colours, so it suits any theme."""

import base64
import io
from contextlib import suppress
from itertools import islice

import jinja2
from PIL import Image

from imagerecords.dataset.foreign.layout import Layout
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import ImageRecordsError
from imagerecords.show.descriptions import findings, one_line, summary_rows
from imagerecords.show.pictures import Captioned, captioned
from imagerecords.show.records import Interpretation, records_in, shard_files
from imagerecords.storage import Location
from imagerecords.wording import byte_size, count

_PICTURES, _SIDE = 12, 112
_MOST_CLASSES = 12

# Styles are inline, because notebook viewers strip or share style sheets.
_TEMPLATE = """
{% macro row(heading) %}
<div style="opacity:.7">{{ heading }}</div><div style="overflow-wrap:anywhere">{{ caller() }}</div>
{% endmacro %}
<div class="tex2jax_ignore mathjax_ignore" style="font:13px/1.5 system-ui,sans-serif;max-width:760px">
<div style="overflow-wrap:anywhere"><b>{{ images }}</b>{% if root %} in {{ root }}{% endif %}</div>
<div style="display:grid;grid-template-columns:auto 1fr;gap:2px 14px;margin:6px 0 10px">
{% call row("Splits") %}{{ splits|join(" · ") }}{% endcall %}
{% for heading, text in summary_rows.items() if heading != "Findings" %}
{% call row(heading) %}{{ text }}{% endcall %}
{% endfor %}
{% if classes %}{% call row(class_count) %}
{% for name, number in classes %}
<bdi>{{ name|truncate(60, true) }}</bdi>&nbsp;<span style="opacity:.7">{{ number }}</span>
{{- " · " if not loop.last }}
{% endfor %}{% if more_classes > 0 %} · and {{ "{:,}".format(more_classes) }} more{% endif %}
{% endcall %}{% endif %}
{% if findings %}{% call row("Findings") %}
{% for title, amount, serious in findings %}
<div style="border-left:3px solid {{ '#e5484d' if serious else '#8888' }};padding-left:6px;margin:2px 0">
{% if serious %}<b>{{ title }}</b>{% else %}{{ title }}{% endif %}: {{ amount }}</div>
{% endfor %}
{% endcall %}{% endif %}
</div>
<div style="display:flex;flex-wrap:wrap;gap:8px">
{% for source, label, origin in pictures %}
<div style="width:{{ side }}px" title="{{ origin }}">
<img src="{{ source }}" alt="{{ origin }}"
 style="display:block;margin:0;width:{{ side }}px;height:{{ side }}px;object-fit:contain;background:#8882">
<div style="font-size:12px;white-space:nowrap;overflow:hidden;text-overflow:ellipsis">{{ label }}</div>
</div>
{% else %}
{% if root %}<div style="opacity:.7">No images: the shards cannot be read, or have changed.</div>{% endif %}
{% endfor %}
</div>
</div>
"""
_JINJA = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
_PAGE = _JINJA.from_string(_TEMPLATE)


def as_html(dataset: DatasetInfo, root: Location | None) -> str:
    splits = dataset.splits
    classes = zip(dataset.class_names[:_MOST_CLASSES], dataset.class_counts, strict=False)
    size = byte_size(sum(shard.num_bytes for split in splits.values() for shard in split.shards))
    shown = _first_pictures(dataset, root) if root else []
    return _PAGE.render(
        images=f"{count(sum(split.num_examples for split in splits.values()), 'image')}, {size}",
        root=root and one_line(str(root)),
        splits=[f"{name} {split.num_examples:,}" for name, split in splits.items()],
        summary_rows=summary_rows(dataset),
        class_count=count(len(dataset.class_names), "class", "classes"),
        classes=[(one_line(name), f"({total:,})") for name, total in classes],
        more_classes=len(dataset.class_names) - _MOST_CLASSES,
        findings=findings(dataset),
        pictures=[(_data_uri(picture), label, origin) for picture, label, origin in shown if picture],
        side=_SIDE,
    ).strip()


def _first_pictures(dataset: DatasetInfo, root: Location) -> list[Captioned]:
    """Returns the first records' thumbnails. They are typical, since records are stored in a mixed order."""
    found: list[Captioned] = []
    with suppress(ImageRecordsError, OSError):
        for name in dataset.splits:
            meaning = Interpretation(layout=Layout.of_split(dataset, name))
            for file in shard_files(root, dataset, name)[:_PICTURES]:
                if len(found) < _PICTURES and file.location.stat().size == file.num_bytes:
                    for record in islice(records_in(file), _PICTURES - len(found)):
                        found.append(captioned(record, meaning, _SIDE))
    return found


def _data_uri(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
