"""One check: the stages of a conversion up to plan, or the findings of a finished dataset."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from imagerecords.api import conversion
from imagerecords.api.run import check_ready, embed_dataset, run_stages
from imagerecords.checks import baseline
from imagerecords.checks.audit import Audit, Found
from imagerecords.checks.batch import Batch
from imagerecords.checks.comparison import compare_with_baseline
from imagerecords.checks.policy import Policy, PolicyResult, has_failed
from imagerecords.dataset import manifest, names
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError, UsageError
from imagerecords.options import OPTION_NAMES, EmbeddingOptions, Options
from imagerecords.options.declaration import build_part, declared, refuse_unknown
from imagerecords.options.values import Allowance
from imagerecords.report.page import render
from imagerecords.report.review import is_untouched, overtyped_paths, review_table
from imagerecords.runners.progress import Progress, bar_if_watched
from imagerecords.stages.inputs import locations_of, open_temporary_job, scratch_folder
from imagerecords.stages.output import check_file_name, explain_full_disk, refuse_within_dataset
from imagerecords.storage import Location, PathLike, permissions
from imagerecords.wording import count, some

_EVERY_FILE = Allowance(Fraction(100), is_percentage=True)


@dataclass(frozen=True, kw_only=True)
class Checked(PolicyResult):
    dataset: DatasetInfo
    """The dataset as a conversion would describe it. Where images were checked, it has no shards."""
    findings: dict[str, Found]

    def raise_if_failed(self) -> None:
        problems = [f"--fail-on found {'; '.join(self.failures.values())}."] if self.failures else []
        if self.baseline and self.baseline.failures:
            problems.append(f"The data differs from the baseline.\n{self.baseline.explain()}")
        if problems:
            raise DataError("\n".join(problems))


def check(
    images: PathLike | Sequence[PathLike],
    *,
    report: PathLike | None = None,
    review: PathLike | None = None,
    **options: Any,
) -> Checked:
    """Finds duplicates, leaks and bad images among labelled images, or in a finished dataset.

    The keywords are the flags of `imagerecords check`, with `_` for `-`. It writes nothing that lasts but
    the files that are asked for, and the vectors of `embed`.

    Raises:
        UsageError: An option or a path is wrong.
        DataError: The images cannot be read as a dataset, a finding is past its limit in `fail_on`, or the
            data differs from `baseline`.
    """
    result = run(images, options, report, review, bar_if_watched())
    conversion.log_warnings(result.dataset)
    result.raise_if_failed()
    return result


@conversion.explain_lack_of_memory()
@explain_full_disk()
def run(
    inputs: PathLike | Sequence[PathLike],
    settings: Mapping[str, Any],
    report: PathLike | None,
    review: PathLike | None,
    progress: Progress,
) -> Checked:
    refuse_unknown(settings, [*declared(Policy), *OPTION_NAMES])
    policy = build_part(Policy, settings)
    options = Options.from_mapping({name: value for name, value in settings.items() if name in OPTION_NAMES})
    images, more = conversion.first_and_others(inputs)
    root, options = manifest.dataset_root(images), options.with_inputs(more)
    sources = locations_of(images, options)
    page = check_report_file(report, sources) if report else None
    table = check_review_file(review, sources) if review else None
    saved = baseline.read(Location.of(policy.baseline)) if policy.baseline else None
    if policy.save_baseline:
        refuse_within_dataset(Location.of(policy.save_baseline), "--save-baseline", sources)
        baseline.check_will_save(policy.save_baseline, options)
    if manifest.is_dataset(root) and options.shaping_the_data().keys() <= declared(EmbeddingOptions).keys():
        policy.refuse_unmeasured(manifest.info(root).options | options.to_mapping())
        opened = _of_dataset(root, options, progress)
    else:
        policy.refuse_unmeasured(options.to_mapping())
        if policy.baseline:
            options = options.starting_from((Location.of(policy.baseline) / baseline.PROFILE).uri)
        decodes_again = bool(page or saved or policy.save_baseline or options.embedding.embed)
        opened = open_images(images, options, progress, decodes_again=decodes_again)
    with opened as batch:
        comparison = compare_with_baseline(saved, batch, policy.max_drift) if saved else None
        audit = Audit.of(batch, comparison)
        decision = policy.apply(audit.info, comparison)
        if page:
            page.parent.make_folder()
            page.write_bytes(render(audit, comparison, decision, source=root).encode())
        if table:
            _write_review(table, audit)
        if policy.save_baseline and not has_failed(decision):
            schema = baseline.declared_schema(audit.info)
            baseline.save(Location.of(policy.save_baseline), batch.as_baseline(), schema)
    return Checked(dataset=audit.info, findings=audit.found(), **vars(decision))


@contextmanager
def open_images(
    images: PathLike, options: Options, progress: Progress, *, decodes_again: bool
) -> Iterator[Batch]:
    check_ready(options)
    with open_temporary_job(images, options, progress) as job:
        # The inputs are open by now, so only a --max-bad of the user's own excuses a missing or cut shard.
        lenient = replace(job.options, run=replace(options.run, max_bad=options.run.max_bad or _EVERY_FILE))
        job = replace(job, options=lenient, keeps_images=decodes_again or bool(options.run.cache_dir))
        with run_stages(job, stop_after_plan=True) as batch:
            yield batch


@contextmanager
def _of_dataset(root: Location, options: Options, progress: Progress) -> Iterator[Batch]:
    batch = Batch.of_dataset(root)
    with scratch_folder(options) as scratch:
        yield embed_dataset(batch, options, scratch, progress) if options.embedding.embed else batch


def check_report_file(path: PathLike, inputs: list[Location]) -> Location:
    page = _output_file(path, "--report", names.REPORT, inputs)
    if page.stat().is_file and not page.real.lower().endswith((".html", ".htm")):
        raise UsageError(f"--report would overwrite {page}, which is no HTML page. Give another name.")
    return page


def check_review_file(path: PathLike, inputs: list[Location]) -> Location:
    table = _output_file(path, "--review", "review.csv", inputs)
    check_file_name(table, "--review", ".csv", inputs)
    refuse_filled_review(table)
    return table


def _write_review(table: Location, audit: Audit) -> None:
    table.parent.make_folder()
    with table.open_atomic() as file:
        file.write(review_table(audit))
        file.flush()
        refuse_filled_review(table, audit)  # Last, since someone may be filling in the old one just now.


def refuse_filled_review(table: Location, audit: Audit | None = None) -> None:
    """Refuses to replace a file that holds anyone's work."""
    content = table.read_bytes() if table.stat().is_file else b""
    if not is_untouched(content):
        raise UsageError(
            f"--review would overwrite {table}, which holds decisions or other data. Give another name."
        )
    if content and audit and (paths := overtyped_paths(content, audit)):
        raise UsageError(
            f"--review would overwrite {table}, whose column label differs from the label of "
            f"{count(len(paths), 'image')}: {some(paths, 3)}. If you typed corrections there, move them to "
            "new_label. Otherwise delete the file, or give another name."
        )


def _output_file(path: PathLike, option: str, usual_name: str, inputs: list[Location]) -> Location:
    """Refuses a bad place now. It makes no folder yet, which among the images would pass for a class."""
    file = Location.of(path)
    if file.is_folder():
        raise UsageError(f"{option} takes a file, and {file} is a folder. Try {file / usual_name}.")
    is_own_report = file.name == usual_name == names.REPORT and manifest.is_dataset(file.parent)
    if not is_own_report:
        refuse_within_dataset(file, option, [file.parent, *inputs])
    if not (file.is_remote or file.exists()):
        permissions.probe(file.parent, option)
    return file
