"""What a conversion is given, and what each of its stages may ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.images.prepare import FileDecoder
from imagerecords.labels.arrays import ArrayLabels
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.sources.base import Source
from imagerecords.sources.opening import MergedSource
from imagerecords.stages.output import Output
from imagerecords.storage import Location


@dataclass(frozen=True, kw_only=True)
class Job:
    source: Source
    output: Output
    options: Options
    progress: Progress = field(default_factory=Progress)
    inputs: Sequence[Location] = ()
    """Where the source reads from, which remote workers must reach too."""
    input_datasets: Sequence[DatasetInfo] = ()
    """The manifests of those inputs that are datasets."""
    globs: Sequence[tuple[str, ...]] = ()
    """What a selection takes of each input. The source does not list the rest."""
    spans: Sequence[str] = ()
    """The names of the spans that are read, oldest first."""
    decoder: FileDecoder = FileDecoder()
    is_strict: bool = False
    """Whether any unfit image or label ends the run. Copies with different labels still get an allowance."""
    labels: ArrayLabels | None = None
    """Labels that came with the images. Without them, the scan searches the input for labels."""
    for_training: bool = False
    """Whether there must be an eval, and no empty split, as the later steps of a pipeline need."""
    keeps_images: bool = True
    """Whether transcoded images wait in the spool. A check that shows none does without."""

    @property
    def continued_dataset(self) -> Dataset | None:
        """The dataset in OUT, whose class ids and scale are kept, unless `--replace` starts afresh."""
        return None if self.options.run.replace else self.output.previous

    @property
    def input_folders(self) -> list[str]:
        """The folders in which joined inputs appear. The spans are first."""
        return list(self.source.inputs) if isinstance(self.source, MergedSource) else []

    @property
    def span_folders(self) -> list[str]:
        """The folders in which the spans appear, if several were asked for."""
        return [name for name in self.input_folders if name in self.spans]

    @property
    def shared_locations(self) -> list[Location]:
        """What workers on other machines must be able to reach."""
        return [*self.inputs, *own_folders(self.output, self.options)]


def own_folders(output: Output, options: Options) -> list[Location]:
    """Returns the folders that a job writes to."""
    return [output.root, *([Location.of(options.run.cache_dir)] if options.run.cache_dir else [])]
