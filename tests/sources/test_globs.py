"""The globs of --exclude and of spans."""

import fnmatch
import itertools

import pytest

from helpers import lay
from imagerecords import UsageError
from imagerecords.sources.exclusion import Exclusion
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.spans import Pattern, SpanId


def test_globs_match_as_fnmatch_does():
    names = [
        "".join(letters) for length in (1, 2, 3, 4) for letters in itertools.product("ab", repeat=length)
    ]
    for glob in map("".join, itertools.product(["*", "*a", "ab", "?", "[!a]"], repeat=4)):
        exclusion = Exclusion([glob])
        assert [name for name in names if exclusion.verdict(name)] == fnmatch.filter(names, glob), glob


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("a/**", ["a/", "a/b", "a/b/", "a/x/y/b"]),
        ("a/**/", ["a/b/"]),
        ("a/**/b", ["a/b", "a/b/", "a/x/y/b"]),
        ("a/*", ["a/b", "a/b/"]),
        ("/a", ["a", "a/"]),
        ("b/", ["a/b/"]),
    ],
)
def test_two_stars_stand_for_any_number_of_folders(glob, matched):
    paths = ["a", "a/", "a/b", "a/b/", "a/x/y/b", "x/a/b"]
    assert list(filter(Exclusion([glob]).verdict, paths)) == matched


def test_many_stars_do_not_multiply(tmp_path):
    name, stars = "a" * 200, "*a" * 30
    assert not Exclusion([f"{stars}*b"]).verdict(name)
    assert Exclusion([f"{stars}*b"]).verdict(f"{name}b")
    assert not Exclusion(["**/a/" * 30 + "b"]).verdict("a/" * 100)
    base = Location.of(lay(tmp_path, {f"{name}/x": "", f"{name}-12/x": ""}))
    assert list(Pattern(stars + "*" * 30 + "{SPAN}/*").candidates(base)) == [SpanId(12)]


def test_a_placeholder_within_a_set_is_refused():
    with pytest.raises(UsageError, match="placeholder within"):
        Pattern("[{SPAN}]/*")
