"""The line that a missing extra prints. check_extras.py runs it."""

import json
import shlex
import sys

import pytest
from click.testing import CliRunner

from helpers import lay
from imagerecords import UsageError, extras
from imagerecords.cli import main

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip", "install"]


@pytest.fixture
def told(tmp_path, monkeypatch):
    """What an install with this record of its origin says, as the words and the command."""

    def ask(origin, installer="pip"):
        files = {"METADATA": "Name: imagerecords\n", "INSTALLER": f"{installer}\n"}
        files |= {"direct_url.json": json.dumps(origin)} if origin else {}
        monkeypatch.syspath_prepend(lay(tmp_path / "site/imagerecords-1.dist-info", files).parent)
        monkeypatch.setitem(sys.modules, "apache_beam", None)
        with pytest.raises(UsageError, match="This needs Apache Beam") as problem:
            extras.require("beam")
        words, _, line = str(problem.value).partition(" with: ")
        return words, shlex.split(line)

    return ask


def test_a_clone_is_installed_again_as_it_was(told, tmp_path):
    clone = lay(tmp_path / "it's $HOME", {"setup.py": ""})
    url = clone.as_uri()
    assert told({"url": url, "dir_info": {}})[1] == [*PIP, f"imagerecords[beam] @ {url}"]
    assert told({"url": url, "dir_info": {"editable": True}})[1] == [*PIP, "--editable", f"{clone}[beam]"]


def test_a_git_url_keeps_its_commit_and_folder(told):
    url = "https://example.com/my tools.git"
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc123"}, "subdirectory": "records"}
    source = "git+https://example.com/my%20tools.git@abc123#subdirectory=records"
    assert told(origin)[1] == [*PIP, f"imagerecords[beam] @ {source}"]


@pytest.mark.parametrize("origin", [None, {"url": "file:///gone/imagerecords.whl", "archive_info": {}}])
def test_without_a_source_it_points_to_a_clone_and_never_to_an_index(told, origin):
    words, command = told(origin)
    assert "in a clone" in words
    assert command == [*PIP, ".[beam]"]


def test_an_environment_of_uv_without_pip_gets_uv(told, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert told(None, "uv")[1] == ["uv", "pip", "install", "--python", sys.executable, ".[beam]"]


@pytest.mark.parametrize(
    "command", ["predict model photos", "evaluate model photos", "export model --to litert --into out"]
)
def test_a_command_for_models_asks_for_scikit_learn(command, tmp_path, monkeypatch):
    monkeypatch.chdir(lay(tmp_path, ["photos/cat/1.jpg"]))
    monkeypatch.setitem(sys.modules, "sklearn", None)
    done = CliRunner().invoke(main, command.split())
    assert done.exit_code == 2 and "This needs scikit-learn" in done.output and "[tensorflow]" in done.output
