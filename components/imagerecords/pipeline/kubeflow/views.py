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
class _View:
    source: str
    """The output of the same task from which this one is made."""
    page: str | None = None
    metrics: Callable[[str], Mapping[str, float]] | None = None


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
        "report": _View("examples", page=names.REPORT),
        "counts": _View("examples", metrics=_counts),
    },
    "imagerecords.tfx.embedding_gen.EmbeddingGenExecutor": {"report": _View("embeddings", page=names.REPORT)},
    "imagerecords.tfx.baseline_comparison.BaselineComparisonExecutor": {
        "report": _View("comparison", page=names.REPORT)
    },
    "imagerecords.tfx.statistics_gen.StatisticsGenExecutor": {"charts": _View("statistics", page=PAGE_FILE)},
    "imagerecords.tfx.evaluator.EvaluatorExecutor": {
        "scores": _View("evaluation", metrics=_scores),
        "report": _View("evaluation", page=REPORT_FILE),
    },
    "imagerecords.tfx.pusher.PusherExecutor": {"report": _View("decision", page=REPORT_FILE)},
}


def definitions(executor: str) -> Json:
    """Returns what a spec adds to the outputs of a task with this executor class."""
    titles = {key: "HTML" if view.page else "Metrics" for key, view in _VIEWS.get(executor, {}).items()}
    return {
        key: {"artifactType": {"schemaTitle": f"system.{title}", "schemaVersion": "0.0.1"}}
        for key, title in titles.items()
    }


class Views:
    """Takes a task's views out of its invocation, since TFX has no class for them, and later makes them."""

    def __init__(self, executor: str, invocation: Json) -> None:
        outputs = invocation["outputs"].get("artifacts", {})
        self._views = {key: view for key, view in _VIEWS.get(executor, {}).items() if key in outputs}
        self._artifacts = {key: outputs.pop(key)["artifacts"][0] for key in self._views}
        self._sources = {
            key: outputs[view.source]["artifacts"][0]["uri"] for key, view in self._views.items()
        }

    def __bool__(self) -> bool:
        return bool(self._views)

    def make(self, path_of: Callable[[str], str]) -> Json:
        """Writes the pages, and returns the artifacts to report. `path_of` says where the task has a URI."""
        made = {}
        for key, view in self._views.items():
            artifact = {field: self._artifacts[key].get(field, "") for field in ("name", "uri")}
            source = path_of(self._sources[key])
            if view.page:
                file = Location.of(source) / view.page
                page = file.read_bytes() if file.exists() else b"There is no report for this task."
                Location.of(path_of(artifact["uri"])).write_bytes(_without_links(page))
            metadata = dict(view.metrics(source)) if view.metrics else {}
            made[key] = {"artifacts": [artifact | {"metadata": metadata}]}
        return made


def _without_links(page: bytes) -> bytes:
    """Drops the links within a page. In Kubeflow's frame, each would load Kubeflow in the page's place."""
    return re.sub(rb'<a href="#[^"]*"', b"<a", page)
