"""What the wheel and the sdist hold."""

import re
import sys
import tarfile
import zipfile
from email import message_from_bytes

import pytest
from packaging.requirements import Requirement

import imagerecords
from building import build_wheel, install_on_borrowed_dependencies, run
from scripts.hosts import RELEASES

pytestmark = pytest.mark.slow

ABOUT = f"imagerecords-{imagerecords.__version__}.dist-info"


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def needs(wheel, extra, python, platform):
    lines = message_from_bytes(contents(wheel)[f"{ABOUT}/METADATA"]).get_all("Requires-Dist")
    host = {"extra": extra, "python_version": python, "sys_platform": platform}
    return [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate(host)]


def test_the_wheel_holds_the_whole_package_and_nothing_else(built):
    tracked = run("git", "ls-files", "imagerecords", cwd=built.clone / "components").splitlines()
    assert "imagerecords/py.typed" in tracked
    assert {name for name in contents(built.wheel) if not name.startswith(ABOUT)} == set(tracked)
    assert f"{ABOUT}/licenses/LICENSE" in contents(built.wheel)


def test_the_sdist_holds_no_leftovers_and_builds_the_same_wheel(built, tmp_path):
    with tarfile.open(built.sdist) as archive:
        names = {each.name.partition("/")[2] for each in archive if each.isfile()}
    generated = {"PKG-INFO", "setup.cfg"} | {name for name in names if ".egg-info/" in name}
    assert names - generated <= set(run("git", "ls-files", cwd=built.clone).splitlines())
    assert "docs/installing.md" in names
    assert not any(name.startswith("tests/") for name in names)
    assert contents(build_wheel(built.sdist, tmp_path)) == contents(built.wheel)


@pytest.mark.parametrize(
    ("python", "platform", "release"),
    [
        ("3.10", "linux", "1.16"),
        ("3.11", "linux", "1.21"),
        ("3.13", "linux", "1.21"),
        ("3.10", "darwin", "1.21"),
    ],
)
def test_pip_has_one_release_of_tfx_to_try(built, python, platform, release):
    tfx, kubeflow = (needs(built.wheel, extra, python, platform) for extra in ("tfx", "kubeflow"))
    (allowed,) = (each.specifier for each in tfx if each.name == "tfx")
    candidates = ["0.23", "1.17", "1.22", *(each.version for each in RELEASES)]
    assert list(allowed.filter(candidates)) == [release]
    assert {(each.name, each.specifier) for each in tfx} < {(each.name, each.specifier) for each in kubeflow}
    assert "imagerecords" not in {each.name for each in kubeflow}


def test_a_type_checker_outside_the_checkout_sees_the_types(built, venv, tmp_path):
    install_on_borrowed_dependencies(built.wheel, venv).joinpath("borrowed.pth").unlink()
    names = [name for name in imagerecords.__all__ if name != "__version__"]
    lines = [f"reveal_type(imagerecords.{name})" for name in names]
    (tmp_path / "user.py").write_text("\n".join(["import imagerecords", *lines]))
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", venv / "bin/python"]
    types = re.findall(r'Revealed type is "(.*)"', run(*mypy, "user.py", cwd=tmp_path))
    assert len(types) == len(names)
    assert all(each.startswith(("def (", "Overload(")) for each in types), types
    assert "'batch_size'?: int | None" in types[names.index("load")]
