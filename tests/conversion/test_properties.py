"""What holds for any input. The examples are seeded."""

import tempfile
from collections import Counter
from fractions import Fraction
from pathlib import Path

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

import imagerecords
from helpers import catalog, examples, lay, photo
from imagerecords.stages import splits

SHARES = st.lists(st.integers(1, 9), min_size=2, max_size=4).map(
    lambda s: {str(i): Fraction(n) for i, n in enumerate(s)}
)
KEYS = st.lists(st.binary(min_size=1, max_size=4), max_size=40)
NAMES = st.text("ab. *[é猫%", min_size=1, max_size=4).filter(lambda name: name.strip("."))
CONTENTS = st.sampled_from([photo(1), photo(2), photo(3)[:300], b"", b"text"])
FILES = st.dictionaries(
    st.tuples(st.sampled_from(["", "a/", "b/", "b/c/"]), NAMES, st.sampled_from([".jpg", ".txt", "_"])).map(
        "".join
    ),
    CONTENTS,
    max_size=25,
)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None)


@seeded(12)
@given(FILES)
def test_every_file_is_accounted_for_and_tensorflow_reads_back_the_written(files):
    files |= {"a/sound.jpg": photo(4), "b/sound.jpg": photo(5)}
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        summary = imagerecords.convert(lay(Path(scratch, "in"), files), out, max_bad="100%").summary
        rows, records = catalog(out), examples(out)
    assert set(rows) == set(files)
    assert Counter(row["status"] for row in rows.values()) == Counter(
        written=summary.written,
        rejected=sum(summary.rejected.values()),
        ignored=sum(summary.ignored.values()),
    )
    assert {r["image/filename"][0].decode(): r["image/encoded"][0] for r in records} == {
        path: files[path] for path, row in rows.items() if row["status"] == "written"
    }


@seeded(100)
@given(KEYS, KEYS, SHARES, st.integers(0, 2**64 - 1))
def test_a_split_is_stable_as_the_set_grows(keys, more, shares, seed):
    before = splits.by_threshold(keys, shares, seed).tolist()
    assert splits.by_threshold(more + keys, shares, seed).tolist()[len(more) :] == before


@seeded(100)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), SHARES)
def test_stratified_shares_are_exact_but_for_rounding(sizes, shares):
    strata = [(label,) for label, size in enumerate(sizes) for _ in range(size)]
    drawn = splits.stratified([b"%d" % i for i in range(len(strata))], strata, shares, 0)
    counts = Counter(zip(strata, drawn.tolist(), strict=True))
    for label, size in enumerate(sizes):
        assert counts[(label,), 0] >= 1
        for split, share in enumerate(shares.values()):
            assert abs(counts[(label,), split] - size * share / sum(shares.values())) < 1


@seeded(100)
@given(
    st.lists(
        st.tuples(st.binary(max_size=1), st.sampled_from([None, *"pqrstu"]), st.integers(0, 2)), min_size=1
    ),
    SHARES,
)
def test_groups_and_copies_are_never_parted(images, shares):
    digests, groups, labels = zip(*images, strict=True)
    links = {"group": pa.chunked_array([groups], pa.string()), "copies": pa.chunked_array([digests])}
    keys = splits.split_keys(digests, links)
    for drawn in (
        splits.by_threshold(keys, shares, 0),
        splits.stratified(keys, [(x,) for x in labels], shares, 0),
    ):
        for ties in (digests, groups):
            pairs = {(tie, split) for tie, split in zip(ties, drawn.tolist(), strict=True) if tie is not None}
            assert len(pairs) == len({tie for tie, _ in pairs})


def test_stratified_groups_come_near_their_shares_and_small_classes_share_the_rounding():
    shares = splits.DEFAULT_SHARES
    keys = [b"%d" % group for group in range(100) for _ in range(1 + group % 7)]
    strata = [(int(key) % 2,) for key in keys]
    in_eval = Counter(
        s for s, split in zip(strata, splits.stratified(keys, strata, shares, 0), strict=True) if split
    )
    assert all(abs(in_eval[stratum] - size / 5) <= 1 for stratum, size in Counter(strata).items())
    assert (
        splits.stratified([b"%d" % i for i in range(100)], [(i // 2,) for i in range(100)], shares, 0).sum()
        == 20
    )
