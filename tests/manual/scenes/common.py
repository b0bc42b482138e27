"""The inputs that several pages take for granted."""

import re
from contextlib import contextmanager
from pathlib import Path

from helpers import lay, photo
from manual.pages import ROOT
from manual.session import Session

FIRST_SCREEN = (
    "manual/test_readme.py::test_the_first_screen_leads_from_the_clone_to_a_prediction_and_to_tensors"
)
ANIMALS = ("cat", "dog")
RUN_FN = """
from pathlib import Path

def run_fn(fn_args):
    Path(fn_args.serving_model_dir).mkdir(parents=True)
    Path("given.txt").write_text(fn_args.train_files[0])
"""


def photos(folder="photos"):
    paths = [f"{animal}/{number}.jpg" for animal in ANIMALS for number in range(30)]
    lay(folder, {path: photo((folder, path)) for path in paths} | {"notes.txt": "From the shelter"})


def faulty_photos():
    photos()
    lay("photos/dog", {"copy.jpg": Path("photos/dog/1.jpg").read_bytes(), "cut.jpg": photo(0)[:-100]})


def lay_files_shown(page):
    text = (ROOT / "docs" / page).read_text()
    lay(".", dict(re.findall(r"^\$ cat (\S+)\n(.*?)(?=^\$|^```)", text, re.MULTILINE | re.DOTALL)))


@contextmanager
def plain():
    photos()
    yield Session()
