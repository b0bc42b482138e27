"""`input_fn`, given the patterns that a Trainer passes."""

import pytest

import imagerecords
from helpers import lay, photo
from imagerecords import DataError, UsageError
from imagerecords.pipeline.training import describe_training_set
from showing import write


def span(folder, classes=("cat", "dog"), size=(40, 32), **options):
    """Converts three training images a class, and returns the Trainer's pattern for them."""
    paths = [f"train/{name}/{number}.jpg" for name in classes for number in range(3)]
    images = lay(folder / "images", {path: photo((folder.name, path), size) for path in paths})
    imagerecords.convert(images, folder / "out", workers=1, **options)
    return f"{folder}/out/Split-train/*"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return [span(tmp_path_factory.mktemp("spans") / "Split-odd [1] *", compression="gzip")]


def test_it_repeats_without_end(files):
    dataset = imagerecords.input_fn(files, batch_size=4)

    assert dataset.cardinality() == -1  # tf.data.INFINITE_CARDINALITY
    assert [len(labels) for _, labels in dataset.take(7)] == [4, 2, 4, 2, 4, 2, 4]


def test_each_epoch_holds_every_image_in_a_new_order(files):
    dataset = imagerecords.input_fn(files, batch_size=6, epochs=3)
    epochs = [tuple(image.tobytes() for image in images) for images, _ in dataset.as_numpy_iterator()]

    assert len(dataset) == len(set(epochs)) == 3
    assert [len(set(epoch) & set(epochs[0])) for epoch in epochs] == [6, 6, 6]


def test_one_pattern_needs_no_list(files):
    assert len(imagerecords.input_fn(files[0], epochs=1)) == 6


def test_artifacts_are_read_as_one_whatever_their_compression_and_size(files, tmp_path):
    both = [*files, span(tmp_path, size=(24, 24))]

    with pytest.raises(UsageError, match="not all of one size"):
        imagerecords.input_fn(both, batch_size=12)
    [(images, _)] = imagerecords.input_fn(both, batch_size=12, size=(8, 8), epochs=1).as_numpy_iterator()
    assert len({image.tobytes() for image in images}) == 12


def test_artifacts_whose_ids_mean_different_classes_are_joined_but_not_evaluated(files, tmp_path):
    both = imagerecords.input_fn([*files, other := span(tmp_path, classes=("ant", "cat"))], epochs=1)
    assert sorted(both.class_names[label] for _, label in both) == ["ant"] * 3 + ["cat"] * 6 + ["dog"] * 3
    with pytest.raises(DataError, match="id 0 is 'cat' in one and 'ant' in the other"):
        describe_training_set([*files, other])


@pytest.mark.parametrize("given", [[], None, "out", ["out/*.tfrecord"], [7]])
def test_anything_but_a_trainers_files_is_refused(given):
    with pytest.raises(UsageError, match=r"fn_args\.train_files"):
        imagerecords.input_fn(given)


def test_lists_of_numbers_from_transform_get_their_label_as_in_load(tmp_path):
    write(tmp_path / "Split-eval/a.gz", [{"pixels": [0.5] * 12, "label": 1, "coarse_label": 0}], "GZIP")
    files = f"{tmp_path}/Split-eval/*"
    with pytest.raises(imagerecords.UsageError, match=r"could each be the label.*key={'label': \.\.\.}"):
        imagerecords.input_fn(files, shape=(2, 2, 3))
    with pytest.raises(imagerecords.UsageError, match=r"12 numbers.*Give shape="):
        imagerecords.input_fn(files, key={"label": "label"})
    [(image, label)] = imagerecords.input_fn(files, key={"label": "label"}, shape=(2, 2, 3), epochs=1)
    assert (image.shape, label) == ((2, 2, 3), 1)
    with pytest.raises(imagerecords.UsageError, match="no option 'dtype'"):
        imagerecords.input_fn(files, dtype="uint8")
