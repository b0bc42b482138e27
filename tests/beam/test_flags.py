"""What is made of Beam's flags, and the wheel for the workers. No runner starts here."""

import subprocess
import sys
import zipfile
from importlib import metadata

import pytest

from imagerecords.errors import UsageError
from imagerecords.runners.beam.flags import LOCAL_RUNNER, Flags
from imagerecords.runners.beam.shipping import build_wheel
from imagerecords.storage import Location

pytestmark = pytest.mark.slow

FLINK = "--runner=FlinkRunner"


@pytest.mark.parametrize(
    ("given", "runner"),
    [
        ([], None),
        (["--direct_num_workers=2", "--runner_v2"], None),
        (["--runner", "DaskRunner"], "DaskRunner"),
        (["--runner=DaskRunner", FLINK], "FlinkRunner"),
    ],
)
def test_the_last_runner_counts(given, runner):
    assert Flags(tuple(given)).runner == runner


@pytest.mark.parametrize("name", ["DirectRunner", "direct", "FnApiRunner"])
def test_the_direct_runner_is_the_one_that_downloads_nothing(name):
    assert Flags((f"--runner={name}",)).for_beam()[-1] == f"--runner={LOCAL_RUNNER}"


@pytest.mark.parametrize(
    ("given", "is_sent"),
    [
        (["--runner=DirectRunner"], False),
        ([FLINK], True),
        ([FLINK, "--environment_type=EXTERNAL", "--environment_config=localhost:50000"], True),
        ([FLINK, "--environment_config=image"], False),
        ([FLINK, "--sdk_container_image=image"], False),
        ([FLINK, "--extra_package", "mine.whl"], False),
        ([FLINK, "--setup_file=setup.py"], False),
        ([FLINK, "--requirements_file=requirements.txt"], False),
    ],
)
def test_our_package_is_sent_unless_the_user_names_a_container_or_a_package(given, is_sent):
    assert Flags(tuple(given)).needs_our_package is is_sent


def test_dataflow_is_refused_a_local_path():
    flags, bucket = Flags(("--runner=DataflowRunner",)), Location("gs://bucket/photos")
    flags.refuse_local_paths([bucket])
    with pytest.raises(UsageError, match=r"cannot see /data/out, .* Give gs://"):
        flags.refuse_local_paths([bucket, Location("/data/out")])


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_installs_pins_the_codecs_and_is_the_same_from_an_install(tmp_path):
    wheel, target = build_wheel(tmp_path), tmp_path / "installed"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-compile"]
    subprocess.run([*pip, "--target", target, wheel], check=True)
    program = (
        "import pathlib; from imagerecords.runners.beam import shipping; "
        "print(shipping.__file__); shipping.build_wheel(pathlib.Path.cwd())"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=target, capture_output=True, text=True)

    assert done.stdout.startswith(str(target)), done.stderr
    assert contents(target / wheel.name) == contents(wheel)
    (installed,) = metadata.distributions(path=[str(target)])
    assert f"simplejpeg=={metadata.version('simplejpeg')}" in installed.requires
    assert not any("tensorflow" in each or "tfx" in each for each in installed.requires)


def test_beam_is_not_loaded_until_a_runner_is_named_and_its_absence_is_explained(images, tmp_path):
    program = (
        "import sys, imagerecords; sys.modules['apache_beam'] = None; "
        "imagerecords.convert(*sys.argv[1:], beam_arg='--job_name=pets'); print('converted'); "
        "imagerecords.convert(*sys.argv[1:], beam_arg='--runner=DirectRunner')"
    )
    command = [sys.executable, "-c", program, images, tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "converted\n"
    assert "This needs Apache Beam" in done.stderr
    assert f"{sys.executable} -m pip install " in done.stderr
    assert "[beam]" in done.stderr
