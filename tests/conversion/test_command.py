"""The command's flags, output and exit statuses."""

import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios

import pytest

import imagerecords
from helpers import cli, lay, photo
from imagerecords.options import Options
from imagerecords.options.config import read_config
from imagerecords.reasons import Reason, counted

pytestmark = pytest.mark.slow

PETS = [f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(15)]


@pytest.fixture
def images(tmp_path):
    return lay(tmp_path / "in", PETS)


def test_results_go_to_stdout_and_the_rest_to_stderr(images, tmp_path):
    done = cli("convert", lay(images, {"cat/\x1b[2J.jpg": b""}), tmp_path / "out")
    assert done.returncode == 0
    assert done.stdout.splitlines()[0].split(maxsplit=2) == ["Read", "as", "class folders"]
    assert "Checking 31 images\n" in done.stderr
    assert r"cat/\x1b[2J.jpg: the file is empty" in done.stderr


def test_a_terminal_gets_a_bar(images, tmp_path):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [sys.executable, "-m", "imagerecords", "convert", images, tmp_path / "out"]
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    assert b"Checking:   0%|" in os.read(screen, 1 << 16)


def test_flags_win_over_the_config(images, tmp_path):
    lay(tmp_path, {"c.yaml": "seed: 010\nsplit-seed: 4\nsplit: {train: 3, eval: 1}\n"})
    done = cli(
        "convert", images, tmp_path / "out", "--config", tmp_path / "c.yaml", "--split-seed", 5, "--json"
    )
    assert json.loads(done.stdout)["options"] == Options().shaping_the_data(with_defaults=True) | {
        "seed": 10,
        "split_seed": 5,
        "split": {"train": "3", "eval": "1"},
    }


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("sheed: 1", "Did you mean 'seed'?"),
        ("seed: 1\nseed: 2", "line 2"),
        ("- seed", "option: value"),
        ("workers: 0", "--workers cannot be '0'"),
        ("split: 8,2", "train=8,eval=2"),
        ("split: ../up=1", "cannot name a split"),
        ("split: train=0.8%,eval=0.2%", "add up to 100"),
        ("background: #000000", "as in '#000000'"),
    ],
)
def test_a_wrong_call_exits_with_2_and_touches_nothing(images, tmp_path, config, message):
    done = cli("convert", images, tmp_path / "out", "--config", lay(tmp_path, {"c.yaml": config}) / "c.yaml")
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_config_copied_from_a_web_page_is_read(tmp_path):
    lay(tmp_path, {"c.yaml": "seed:\xa03\nexclude:\n\xa0\xa0-\xa0no\n"})
    assert read_config(tmp_path / "c.yaml") == {"seed": "3", "exclude": ["no"]}


def test_wrong_data_exits_with_1(tmp_path):
    done = cli("convert", lay(tmp_path / "in", {"a/notes.txt": "hi"}), tmp_path / "out")
    assert done.returncode == 1
    assert "no images" in done.stderr


def test_an_unknown_keyword_is_refused(images, tmp_path):
    with pytest.raises(imagerecords.UsageError, match="Did you mean 'shard_size'"):
        imagerecords.convert(images, tmp_path / "out", shardsize=1)


def test_options_survive_json():
    options = Options.from_mapping({"split": "train=0.75,val=1/4", "max_bad": "2.5%", "shard_size": "1MB"})
    assert options.records.shard_size == 1_000_000
    assert Options.from_mapping(json.loads(json.dumps(options.to_mapping()))) == options


@pytest.mark.parametrize("command", ["--help", "convert -h", "run --help", "verify --help"])
def test_help_imports_nothing_heavy(command):
    done = cli(*command.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pyarrow", "tensorflow", "tfx", "PIL"}


@pytest.mark.parametrize(
    "split", ["train=80%,eval=10%", "train=99%", "train=99%,eval=0.01", {"a": "70%", "b": "70%"}]
)
def test_percentages_that_are_not_the_whole_are_refused(split):
    with pytest.raises(imagerecords.UsageError, match="add up to 100"):
        Options.from_mapping({"split": split})


@pytest.mark.parametrize(
    "split", ["a=80%,b=20%", "a=33%,b=33%,c=33%", "train=0.8%,eval=0.2%,rest=99%", "a=80%,b=20"]
)
def test_percentages_of_the_whole_are_shares(split):
    assert Options.from_mapping({"split": split}) == Options.from_mapping({"split": split.replace("%", "")})


@pytest.mark.parametrize(
    ("text", "value"),
    [("background: {}", "#fff"), ("label_separator: {}\n", "#"), ("exclude:\n  - a\n  - {}\n", "#old")],
)
def test_a_value_that_yaml_takes_for_a_comment_needs_quotes(tmp_path, text, value):
    lay(tmp_path, {"bare.yaml": text.format(value), "quoted.yaml": text.format(f"'{value}'")})
    with pytest.raises(imagerecords.UsageError, match=f"as in '{value}'"):
        read_config(tmp_path / "bare.yaml")
    assert list(read_config(tmp_path / "quoted.yaml").values()) in ([value], [["a", value]])


def test_real_comments_are_comments(tmp_path):
    lay(tmp_path, {"c.yaml": "size: # not yet\nexclude: #these\n  - a\nseed: 7 #lucky\nclasses:\n#old\n"})
    assert read_config(tmp_path / "c.yaml") == {"size": None, "exclude": ["a"], "seed": "7", "classes": None}


@pytest.mark.parametrize("redirection", ["2>&-", "2>&- <&- >&-", "2>/dev/full", "2>&{pipe}"])
def test_a_conversion_outlives_its_stderr(images, tmp_path, redirection):
    if "full" in redirection and not os.path.exists("/dev/full"):
        pytest.skip("This system has no device that is always full.")
    reading, pipe = os.pipe()
    os.close(reading)
    command = [
        sys.executable,
        "-m",
        "imagerecords",
        "convert",
        lay(images, {"cat/x.jpg": b""}),
        tmp_path / "out",
    ]
    shell = f'"$@" --workers 1 {redirection.format(pipe=pipe)}'
    done = subprocess.run(["bash", "-c", shell, "bash", *command], pass_fds=[pipe], capture_output=True)
    os.close(pipe)
    assert done.returncode == 0
    assert imagerecords.info(tmp_path / "out").summary.written == len(PETS)
    assert b"Checking" not in done.stdout


def test_the_library_converts_without_a_stderr(images, tmp_path):
    code = "import sys, imagerecords; imagerecords.convert(*sys.argv[1:], workers=1)"
    subprocess.run(
        ["bash", "-c", '"$@" 2>&-', "bash", sys.executable, "-c", code, images, tmp_path / "out"], check=True
    )
    assert imagerecords.info(tmp_path / "out").summary.written == len(PETS)


def test_summaries_say_in_words_what_was_left_out(tmp_path):
    rows = "file,label\n" + "".join(f"{path},{path[0]}\n" for path in PETS[2:])
    images = lay(lay(tmp_path / "in", PETS), {"metadata.csv": rows, "dog/1.jpg": photo(1)[:300]})
    for command in (["convert", images, tmp_path / "out"], ["check", tmp_path / "out"]):
        lines = [" ".join(line.split()) for line in cli(*command).stdout.splitlines()]
        assert {"Rejected 1 damaged image", "Ignored 2 images that no table lists"} <= set(lines)
    assert "Images that no table lists" in (tmp_path / "out/report.html").read_text()


def test_every_reason_has_its_words():
    assert [reason for reason in Reason if "marked" in counted(reason.value, 2)] == []
    assert counted("from_the_future", 2) == "2 files marked from_the_future"
