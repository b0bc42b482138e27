"""The scenes of the pages on getting started."""

from contextlib import contextmanager

from manual.scenes.common import FIRST_SCREEN, faulty_photos
from manual.session import Session

_TFX_COMMAND = "pipeline/test_tfx_command.py::test_tfx_creates_and_runs_the_pipeline_on_the_digits"
_BASE = "packages/check_base.py::test_the_base_works"
_EXTRAS = "packages/check_extras.py::test_tfx_and_then_kubeflow"


@contextmanager
def tutorial():
    faulty_photos()
    session = Session()
    yield session
    assert len(session.variables["model"].history.epoch) == 2


SCENES = {
    "tutorial.md": tutorial,
}
RUN_IN_CI = {
    ("README.md", "make run"): FIRST_SCREEN,
    ("README.md", "# my_pipeline.py"): FIRST_SCREEN,
    ("README.md", "python my_pipeline.py"): FIRST_SCREEN,
    ("README.md", "source "): FIRST_SCREEN,
    ("README.md", "imagerecords "): FIRST_SCREEN,
    ("README.md", "import imagerecords"): FIRST_SCREEN,
    ("README.md", "tfx "): _TFX_COMMAND,
    ("installing.md", 'eval "$(_IMAGERECORDS_COMPLETE=bash'): "packages/test_completion.py::test_tab_in_bash",
}
RUN_ONLY_BY = {
    "test-packages": {
        ("installing.md", 'eval "$(_IMAGERECORDS_COMPLETE=zsh'): "packages/check_shells.py::test_tab",
        ("installing.md", "_IMAGERECORDS_COMPLETE=fish"): "packages/check_shells.py::test_tab",
        ("installing.md", "pip install . "): _BASE,
        ("installing.md", "pip wheel "): _BASE,
        ("installing.md", "pip install '.[tfx]'"): _EXTRAS,
        ("installing.md", 'pip install "imagerecords[tfx] @'): _EXTRAS,
    },
}
NOT_RUN = {
    ("README.md", "make test"): "It runs these tests.",
    ("contributing.md", "  scan "): "A diagram.",
}
