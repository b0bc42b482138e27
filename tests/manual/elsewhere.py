"""The examples that test_examples.py does not run itself, by their page and the start of their text."""

_FIRST_SCREEN = (
    "manual/test_readme.py::test_the_first_screen_leads_from_the_clone_to_a_prediction_and_to_tensors"
)
_TFX_COMMAND = "pipeline/test_tfx_command.py::test_tfx_creates_and_runs_the_pipeline_on_the_digits"
_LOADERS = "interop/check_loaders.py"
_TORCH = "import torch\n\nimport imagerecords\n\n\n"
_BASE = "packages/check_base.py::test_the_base_works"
_EXTRAS = "packages/check_extras.py::test_tfx_and_then_kubeflow"

# These tests take the text from the page.
RUN_IN_CI = {
    ("README.md", "make run"): _FIRST_SCREEN,
    ("README.md", "source "): _FIRST_SCREEN,
    ("README.md", "imagerecords "): _FIRST_SCREEN,
    ("README.md", "import imagerecords"): _FIRST_SCREEN,
    ("README.md", "tfx "): _TFX_COMMAND,
    ("installing.md", 'eval "$(_IMAGERECORDS_COMPLETE=bash'): "packages/test_completion.py::test_tab_in_bash",
    ("frameworks.md", "import tensorflow_datasets"): (
        "interop/test_tfds.py::test_the_printed_lines_and_the_manual_s_run"
    ),
    ("recipes.md", ""): "manual/test_recipes.py::test_every_recipe_is_followed",
    ("storage.md", "imagerecords "): "stores/test_store_manual.py::test_the_manuals_commands",
}
# These do the same in their own words, and it is too slow to do twice.
RUN_IN_CI |= {
    ("annotations.md", "imagerecords run coco"): (
        "pipeline/test_detectors.py::test_one_command_trains_scores_and_pushes_a_head"
    ),
    ("format.md", "key "): "conversion/test_splits.py::test_splits_follow_the_documented_formula",
    ("vertex.md", "tfx "): "kubeflow/test_vertex.py::test_tfxs_own_command_takes_the_runner",
    ("pipelines.md", "imagerecords run  "): _FIRST_SCREEN,
    ("training.md", "imagerecords run photos --train --pretrained  "): _FIRST_SCREEN,
    ("training.md", "On the same images"): (
        "pipeline/test_evaluate.py::test_two_models_are_compared_each_on_images_of_its_own_size"
    ),
    (
        "training.md",
        "imagerecords evaluate build/pipeline/serving",
    ): "pipeline/test_evaluate.py::test_a_mistake_is_counted_shown_and_corrected",
    (
        "training.md",
        "imagerecords evaluate candidate",
    ): "pipeline/test_evaluate.py::test_two_models_are_compared_each_on_images_of_its_own_size",
    ("training.md", "imagerecords run photos --train --fine-tune"): (
        "pipeline/test_pretrained.py::test_fine_tuning_resumes_and_never_reads_eval"
    ),
    ("component.md", "python pipelines/stock_components.py"): (
        "pipeline/test_stock_components.py::test_the_sample_pipeline_answers_for_kaggles_test_folder"
    ),
    ("training.md", "imagerecords run --train  "): (
        "pipeline/test_training.py::test_the_digits_reach_95_percent_and_are_pushed"
    ),
}

# CI runs none of these make targets, so their examples can break unnoticed.
RUN_ONLY_BY = {
    "test-packages": {
        ("installing.md", 'eval "$(_IMAGERECORDS_COMPLETE=zsh'): "packages/check_shells.py::test_tab",
        ("installing.md", "_IMAGERECORDS_COMPLETE=fish"): "packages/check_shells.py::test_tab",
        # These four install in their own words.
        ("installing.md", "pip install . "): _BASE,
        ("installing.md", "pip wheel "): _BASE,
        ("installing.md", "pip install '.[tfx]'"): _EXTRAS,
        ("installing.md", 'pip install "imagerecords[tfx] @'): _EXTRAS,
    },
    "test-interop": {
        ("frameworks.md", f"{_TORCH}def to_tensor"): f"{_LOADERS}::test_the_manual_s_data_loader",
        (
            "frameworks.md",
            f"{_TORCH}def collate",
        ): f"{_LOADERS}::test_the_manual_s_targets_train_torchvision_s_detectors",
        ("frameworks.md", "import grain"): f"{_LOADERS}::test_the_manual_s_grain_dataset",
        ("frameworks.md", "from pathlib"): f"{_LOADERS}::test_the_manual_s_tfrecord_dataset",
        ("frameworks.md", "from nvidia"): (
            "interop/check_dali.py::test_the_manual_s_pipeline_reads_every_record"
        ),
        ("frameworks.md", "from official.vision.configs import image"): (
            "interop/check_garden.py::test_the_manual_s_task_feeds_training"
        ),
        ("frameworks.md", "from official.vision.configs import retinanet"): (
            "interop/check_garden.py::test_the_manual_s_detector_trains_and_the_truth_gets_full_marks"
        ),
    },
}
RUN_BY = RUN_IN_CI | {entry: test for tests in RUN_ONLY_BY.values() for entry, test in tests.items()}

NOT_RUN = {
    ("training.md", "curl "): "It needs that server.",
    ("training.md", "printf "): "It is the request for that server.",
    ("training.md", "docker run"): "It needs Docker.",
    ("beam.md", "# dask.yaml"): "It needs that scheduler; tests/beam/test_dask.py runs one on loopback.",
    ("beam.md", "# dataflow.yaml"): "It needs Google Cloud.",
    ("beam.md", "# flink.yaml"): "It needs a Flink cluster.",
    ("containers.md", "docker "): "It needs Docker.",
    ("contributing.md", "  scan "): "A diagram.",
    ("format.md", "Split-train/"): "A diagram.",
    ("kubeflow.md", "aws "): "It needs a cluster.",
    ("kubeflow.md", "docker "): "It needs Docker and a registry.",
    ("kubeflow.md", "export "): "It needs a cluster.",
    ("kubeflow.md", "kubectl "): "It needs a cluster.",
    ("performance.md", "make bench"): "It is slow, and needs an idle machine.",
    ("pipelines.md", "ImageExampleGen →"): "A diagram.",
}


def is_listed(example, entries=RUN_BY | NOT_RUN):
    return any(example.page == page and example.text.startswith(start) for page, start in entries)
