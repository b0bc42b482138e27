"""What is made of vectors, on made-up ones whose truth is known."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageEnhance
from sklearn.datasets import load_digits

from imagerecords.embedding import copies, neighbours, scoring, wrong_labels
from imagerecords.embedding.copies import Sketch, agreement
from imagerecords.embedding.vectors import VectorStore
from imagerecords.embedding.wrong_labels import Predictor
from imagerecords.runners.progress import Progress
from imagerecords.storage import Location
from planting import ALTERATIONS, jpeg, opened, scene

CENTRES = np.random.default_rng(0).normal(size=(40, 96))


def around(centres, spread=0.9):
    found = centres + spread * np.random.default_rng(len(centres)).normal(size=centres.shape)
    return (found / np.linalg.norm(found, axis=1, keepdims=True)).astype(np.float16)


def doubts(vectors, labels, sets=None, find=wrong_labels.find_in_single_label):
    places = np.arange(len(vectors))
    predictor = Predictor(vectors, neighbours.nearest(vectors, Progress()), places if sets is None else sets)
    ids = pa.array([np.atleast_1d(each).tolist() for each in labels], pa.list_(pa.int32()))
    return find(predictor, places, ids, 1 + max(ids.flatten().to_pylist()))


def test_wrong_labels_are_found_with_the_right_one():
    truth = np.arange(300) % 6
    labels = truth.copy()
    labels[:15] = (truth[:15] + 1) % 6
    found = doubts(around(CENTRES[truth]), labels)
    assert found.suggested == {image: [truth[image]] for image in range(15)}
    assert found.warnings("abcdef") == []


def test_copies_do_not_vouch_for_each_others_wrong_label():
    truth = np.arange(200) % 2
    vectors = around(CENTRES[truth])
    vectors = np.vstack([vectors, around(np.repeat(vectors[:1], 24, axis=0), 0.005)])
    labels, sets = np.append(truth, [1] * 24), np.append(np.arange(200), [0] * 24)
    labels[0] = 1
    assert set(doubts(vectors, labels, sets).scores) == {0, *range(200, 224)}
    assert 0 not in doubts(vectors, labels).scores


def test_small_and_indistinguishable_classes_are_named_and_not_flagged():
    labels = np.repeat([0, 1, 2, 3, 4], [80, 80, 80, 80, 6])
    vectors = around(CENTRES[np.array([0, 0, 2, 3, 3])[labels]])
    labels[200] = 3
    found = doubts(vectors, labels)

    assert found.suggested == {200: [2]}
    small, confused = found.warnings(["a", "same", "c", "d", "few"])
    assert small.endswith("1 class with under 10 distinct images: 'few'.")
    assert confused.endswith("2 classes that the backbone cannot tell from the others: 'a', 'same'.")


@pytest.mark.parametrize("classes", [2, 10])
def test_labels_that_say_nothing_about_the_images_flag_none(classes):
    labels = np.random.default_rng(1).integers(0, classes, 400)
    found = doubts(around(CENTRES[np.arange(400) % 4]), labels)
    assert (found.scores, found.confused) == ({}, list(range(classes)))


def test_a_missing_and_a_surplus_label_among_several():
    has = np.random.default_rng(2).random((400, 5)) < 0.35
    has[:2] = [[1, 1, 0, 0, 0], [0, 0, 1, 0, 0]]
    vectors = around(CENTRES[9] + has[:, :4] @ CENTRES[:4], 0.6)  # The last class leaves no trace.
    labels = [np.flatnonzero(each) for each in has]
    labels[:2] = [0], [2, 3]
    found = doubts(vectors, labels, find=wrong_labels.find_in_multi_label)
    assert (found.suggested, found.confused) == ({0: [0, 1], 1: [2]}, [4])


@pytest.mark.parametrize("spread", [0.9, 0.15], ids=["photos", "scans"])
def test_strays_are_outliers_even_in_a_batch_and_a_small_class_is_none(spread):
    subjects = np.repeat([0, 1, 2, 3, 4, 5, 6], [150, 150, 8, 12, 1, 1, 1])
    sizes = np.where(subjects == 2, 8, 150)
    found = neighbours.nearest(around(CENTRES[subjects], spread), Progress())
    assert (
        np.flatnonzero(neighbours.outlier_score(found, sizes) > 0).tolist()
        == np.flatnonzero(subjects > 2).tolist()
    )


def test_a_class_that_is_mostly_outliers_loses_none():
    ids = pa.array([[0], [0], [0], [0, 1], [1], [1], [2], None, [3], [3]], pa.list_(pa.int32()))
    flagged, apart = scoring.spare_classes(np.array([1, 0, 0, 1, 1, 0, 1, 1, 1, 0], bool), ids, 5)
    assert (np.flatnonzero(flagged).tolist(), apart) == ([0, 7, 8], [1, 2])


def test_the_index_for_large_sets_finds_nearly_the_same_neighbours(monkeypatch):
    vectors = around(CENTRES[np.arange(4000) % 40])
    exact = neighbours.nearest(vectors, Progress())
    monkeypatch.setattr(neighbours, "_MOST_FOR_EXACT", 0)
    rough = neighbours.nearest(vectors, Progress())

    assert not (exact.places == np.arange(4000)[:, None]).any()
    assert (rough.places[:, 0] == exact.places[:, 0]).mean() > 0.95


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_an_altered_copy_agrees_with_its_original_and_with_no_other_image(alteration):
    for seed in range(3):
        # Its colours are muted, as a photo's are. Turning the hue of pure colours would change their grey.
        original = ImageEnhance.Color(scene(seed)).enhance(0.25)
        copy = Sketch(opened(jpeg(ALTERATIONS[alteration](original))))
        assert agreement(copy, Sketch(scene(seed + 10))) < 0.5
        assert agreement(copy, Sketch(original)) > 0.78


def test_a_blank_image_agrees_with_nothing():
    blank = Sketch(Image.new("RGB", (50, 50), "grey"))
    assert agreement(blank, blank) == agreement(blank, Sketch(scene(0))) == 0


def test_digits_of_one_value_are_no_copies():
    digits = load_digits()
    threes = [
        Image.fromarray((each * 15).astype(np.uint8)) for each in digits.images[digits.target == 3][:60]
    ]

    class Digits:
        def map_images(self, use, records, side):
            return [use(threes[place]) for place in records[0].to_pylist()]

    pairs = np.arange(60).reshape(2, 30).T
    task = copies.CompareTask(
        Digits(),
        np.arange(30),
        np.arange(60),
        pa.table({"at": range(60)}),
        np.hstack([pairs, (pairs + 7) % 60]),
    )
    assert max(agreement(Sketch(threes[one]), Sketch(threes[other])) for one, other in pairs) > 0.78
    assert len(copies.compare_pairs(task).copies) == 0


def test_the_store_merges_its_files_and_drops_one_that_was_cut_short(tmp_path):
    store, vectors = VectorStore(Location.of(tmp_path)), around(CENTRES)
    for number in range(40):
        store.add(np.array([number], np.uint64), vectors[number : number + 1])
    (tmp_path / "cut.vectors").write_bytes(next(tmp_path.iterdir()).read_bytes()[:-20])
    store.tidy()

    assert len(list(tmp_path.iterdir())) == 1
    ((checksums, found),) = store.find(np.array([3, 17, 99], np.uint64))
    assert sorted(checksums) == [3, 17]
    np.testing.assert_array_equal(found, vectors[checksums])


def test_the_store_gives_no_vectors_from_a_file_that_fails_its_checksum(tmp_path):
    store, vectors = VectorStore(Location.of(tmp_path)), around(CENTRES)
    store.add(checksums := np.arange(len(vectors), dtype=np.uint64), vectors)
    (file,) = tmp_path.iterdir()
    file.write_bytes(
        file.read_bytes().replace(vectors[5].astype("<f2").tobytes(), bytes(2 * vectors.shape[1]))
    )
    assert list(store.find(checksums)) == []
    store.add(checksums, vectors)
    np.testing.assert_array_equal(next(store.find(checksums))[1], vectors)
