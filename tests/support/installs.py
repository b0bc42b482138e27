"""Makes fresh environments, and uses what is installed in them as a newcomer would."""

import io
import itertools
import json
import subprocess

import pillow_heif
from PIL import Image

from building import PROJECT, run
from helpers import catalog, encode, lay, photo
from imagerecords import __version__
from scripts.tools import find_python, find_uv

WAYS = ("wheel", "sdist", "git")
# Every Python from 3.10 that is on PATH or in pyenv, oldest first.
PYTHONS = {f"3.{minor}": path for minor in range(10, 20) if (path := find_python([f"3.{minor}"]))}
TENSORFLOW_PYTHONS = [version for version in PYTHONS if version <= "3.13"]

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")


def uv(*arguments):
    return run(find_uv(PROJECT / ".venv-uv"), "--quiet", *arguments)


def with_pip(venv, python):
    """Makes an environment with a current pip, and returns the start of its install command."""
    uv("venv", "--seed", "--python", PYTHONS[python], venv)
    return [venv / "bin/python", "-m", "pip", "install", "--no-compile"]


def line_for_missing_extra(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode != 0
    assert "which is not installed" in done.stderr, done.stderr
    return done.stderr.rpartition(" with: ")[2].strip()


def assert_the_base_works(venv, folder):
    pillow_heif.register_heif_opener()
    names = itertools.product(("cat", "dog"), _FORMATS)
    files = {f"{c}/1.{f.lower()}": encode(Image.open(io.BytesIO(photo((c, f)))), f) for c, f in names}
    lay(folder / "photos", files)

    def command(*arguments):
        return run(venv / "bin/imagerecords", *arguments, cwd=folder)

    probe = "import importlib.util as u; print(u.find_spec('imagerecords').origin, u.find_spec('tensorflow'))"
    origin, _, tensorflow = run(venv / "bin/python", "-c", probe, cwd=folder).strip().rpartition(" ")
    assert (origin.startswith(str(venv)), tensorflow) == (True, "None")
    assert command("--version") == f"imagerecords, version {__version__}\n"

    dataset = json.loads(command("convert", "photos", "out", "--size", "16x16", "--json"))
    assert dataset["class_names"] == ["cat", "dog"]
    statuses = {path: row["status"] for path, row in catalog(folder / "out").items()}
    assert statuses == dict.fromkeys(files, "written")
    command("check", "photos", "--report", "check.html")
    for page in ("out/report.html", "check.html"):
        assert all(part in (folder / page).read_text() for part in ("<style>", "data:image/", "dog"))
    assert "dog" in command("show", "out", "--grid", "grid.png")
    assert Image.open(folder / "grid.png").format == "PNG"
    command("verify", "out")
