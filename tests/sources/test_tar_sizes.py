"""A tar whose headers state false sizes."""

import tarfile

import pytest

import imagerecords
from helpers import lay
from imagerecords import DataError


@pytest.mark.parametrize("size", [600, 10**30])
def test_a_tar_member_cannot_reach_into_the_next(tmp_path, size):
    member = tarfile.TarInfo("a/1.jpg")
    member.pax_headers = {"GNU.sparse.realsize": str(size)}
    lay(tmp_path, {"in.tar": member.tobuf() + tarfile.TarInfo("a/2.jpg").tobuf() + bytes(1024)})
    with pytest.raises(DataError, match=r"'a/1.jpg' is incomplete"):
        imagerecords.convert(tmp_path / "in.tar", tmp_path / "out")
