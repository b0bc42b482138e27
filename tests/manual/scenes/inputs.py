"""The scenes of the pages on reading labels."""

from contextlib import contextmanager

import imagerecords
from annotated import exports, herd, patch, pictures, png, squares
from helpers import lay, photo
from manual.scenes.common import lay_files_shown, photos
from manual.session import Session


@contextmanager
def inputs():
    photos()
    lay_files_shown("inputs.md")
    lay("vertex", {name: photo(name) for name in ("1.jpg", "2.jpg")})
    yield Session()
    assert set(imagerecords.info("three-way").splits) == {"train", "eval", "test"}


@contextmanager
def annotations():
    truth = herd(30)
    lay("coco", pictures(truth) | exports(truth)["coco"])
    lay("streets", pictures(["1.jpg"]) | {"1_gt.png": png(patch((200, 0, 0)))})
    lay("squares", squares(200))
    yield Session()
    assert imagerecords.info("out").class_names == ["sky", "roof"]


SCENES = {
    "inputs.md": inputs,
    "annotations.md": annotations,
}
RUN_IN_CI = {
    ("recipes.md", ""): "manual/test_recipes.py::test_every_recipe_is_followed",
    (
        "annotations.md",
        "imagerecords run coco",
    ): "pipeline/test_detectors.py::test_one_command_trains_scores_and_pushes_a_head",
}
NOT_RUN = {}
