"""Protects the dataset that OUT already holds: it keeps its class ids, and is not replaced by mistake."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset import manifest
from imagerecords.errors import DataError, StoreError, UsageError
from imagerecords.labels.files import stored_options
from imagerecords.labels.merging import Listed, renumber_classes
from imagerecords.reasons import Reason
from imagerecords.stages.job import Job
from imagerecords.wording import some

# Other values of these make other classes.
_CLASS_OPTIONS = (
    *("labels", "label_format", "label_column", "label_separator", "path_pattern", "layout", "exclude"),
    *("classes", "rename_classes", "keep_classes", "mask_values", "add_images"),
)


def keep_class_ids(listed: Listed, job: Job) -> Listed:
    """Gives each class the id that it has in OUT, and new classes the next ones."""
    earlier, labels = job.continued_dataset.info if job.continued_dataset else None, listed.labels
    if not earlier or earlier.task != labels.type.task or job.options.labels.classes is not None:
        return listed
    gone = set(earlier.class_names) - set(labels.class_names)
    counts = dict(zip(earlier.class_names, earlier.class_counts, strict=True))
    options = stored_options(job.options, job.inputs)
    is_changed = any(options.get(name) != earlier.options.get(name) for name in _CLASS_OPTIONS)
    if len(gone) == len(earlier.class_names) or (is_changed and any(counts[name] for name in gone)):
        return listed
    renumbered = renumber_classes(listed, list(dict.fromkeys(earlier.class_names + labels.class_names)))
    if not gone or job.options.labels.corrections:  # Corrections come later, and may fill those classes.
        return renumbered
    warning = f"Classes that no image has any more keep their ids: {some(sorted(gone))}."
    return renumbered._replace(labels=replace(renumbered.labels, warnings=[*labels.warnings, warning]))


def refuse_unrelated(table: pa.Table, job: Job, content: str) -> None:
    """Refuses to replace a dataset that shares no path and no content with this catalog.

    `content` is the column to judge by: the size, for a quick refusal, and after inspection the digest.
    """
    if not (earlier := job.continued_dataset):
        return
    columns = ["path", content]
    if any(each.is_folder() and manifest.is_signed(each) for each in job.inputs):
        # Unrelated datasets often have the same paths.
        columns = [content] if Reason.UNPACKED.value in earlier.info.summary.ignored else []
    for name in columns:
        try:
            old = earlier.catalog([name, "reason"])
        except StoreError:
            raise
        except DataError:  # A rerun is the way to mend a damaged dataset.
            return
        written = old[name].filter(old["reason"].is_null())
        if pc.any(pc.is_in(written, value_set=table[name].drop_null().combine_chunks())).as_py():
            return
    job.output.cache.remove()  # Nothing of this run is to stay in the other dataset's folder.
    raise UsageError(
        f"{earlier.root} holds a dataset that was not made from this input, and may be the only copy. If it "
        "is one more input, add a new folder as OUT. To replace it, give --replace."
    )
