"""Further outputs of our tasks, in the types that Kubeflow's and Vertex's own pages can show.

Those pages know none of TFX's types. They show a system.HTML artifact whose URI is one file, and the
metadata of a system.Metrics artifact.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from imagerecords.dataset import names
from imagerecords.dataset.manifest import info
from imagerecords.options.split_names import EVAL
from imagerecords.report.statistics import PAGE_FILE
from imagerecords.storage import Location
from imagerecords.training.outcome import REPORT_FILE, Evaluation

Json = dict[str, Any]


@dataclass(frozen=True)
class View:
    source: str
    """The output of the same task from which this one is made."""
    page: str | None = None
    metrics: Callable[[str], Mapping[str, float]] | None = None

    def make(self, artifact: Json, outputs: Json, path_of: Callable[[str], str]) -> Json:
        """Writes any page, and returns the artifact to report. `path_of` says where the task has a URI."""
        source = path_of(outputs[self.source]["artifacts"][0]["uri"])
        if self.page:
            file = Location.of(source) / self.page
            page = file.read_bytes() if file.exists() else b"There is no report for this task."
            # In Kubeflow's frame, a link within the page would load Kubeflow in the page's place.
            Location.of(path_of(artifact["uri"])).write_bytes(re.sub(rb'<a href="#[^"]*"', b"<a", page))
        metadata = dict(self.metrics(source)) if self.metrics else {}
        return {
            "artifacts": [{"name": artifact.get("name", ""), "uri": artifact["uri"], "metadata": metadata}]
        }


def _counts(folder: str) -> dict[str, float]:
    dataset = info(folder)
    summary = dataset.summary
    return {
        "written": summary.written,
        "rejected": sum(summary.rejected.values()),
        "ignored": sum(summary.ignored.values()),
        "classes": len(dataset.class_names),
        **{f"split_{name}": split.num_examples for name, split in dataset.splits.items()},
        **{f"finding_{kind}": number for kind, number in summary.findings.items()},
    }


def _scores(folder: str) -> dict[str, float]:
    return Evaluation.read(Location.of(folder)).metrics.get(EVAL, {})


# The launcher downloads by prefix, so no name here may start with that of its task's other outputs.
_VIEWS = {
    "imagerecords.tfx.example_gen.executor.ExampleGenExecutor": {
        "report": View("examples", page=names.REPORT),
        "counts": View("examples", metrics=_counts),
    },
    "imagerecords.tfx.embedding_gen.EmbeddingGenExecutor": {"report": View("embeddings", page=names.REPORT)},
    "imagerecords.tfx.baseline_comparison.BaselineComparison_Executor": {
        "report": View("comparison", page=names.REPORT)
    },
    "imagerecords.tfx.statistics_gen.StatisticsGenExecutor": {"charts": View("statistics", page=PAGE_FILE)},
    "imagerecords.tfx.evaluator.EvaluatorExecutor": {
        "scores": View("evaluation", metrics=_scores),
        "report": View("evaluation", page=REPORT_FILE),
    },
    "imagerecords.tfx.pusher.Pusher_Executor": {"report": View("decision", page=REPORT_FILE)},
}


def definitions(executor: str) -> Json:
    """Returns what a spec adds to the outputs of a task with this executor class."""
    titles = {key: "HTML" if view.page else "Metrics" for key, view in _VIEWS.get(executor, {}).items()}
    return {
        key: {"artifactType": {"schemaTitle": f"system.{title}", "schemaVersion": "0.0.1"}}
        for key, title in titles.items()
    }


def take_views(executor: str, outputs: Json) -> dict[str, tuple[View, Json]]:
    """Takes a task's views out of its outputs, since TFX has no class for them, each with its artifact."""
    own = _VIEWS.get(executor, {})
    return {key: (view, outputs.pop(key)["artifacts"][0]) for key, view in own.items() if key in outputs}
