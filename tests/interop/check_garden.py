"""Against the real TensorFlow Model Garden."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from official.vision.configs import backbones, decoders, maskrcnn, semantic_segmentation
from official.vision.dataloaders import classification_input, tf_example_decoder
from official.vision.ops.preprocess_ops import MEAN_RGB, STDDEV_RGB
from official.vision.tasks import MaskRCNNTask, SemanticSegmentationTask

import imagerecords
from helpers import difference


def parsed(out, **options):
    parser = classification_input.Parser(num_classes=3, center_crop_fraction=1, **options)
    records = tf.data.TFRecordDataset(sorted(map(str, out.glob("Split-train/*"))))
    decoded = records.map(classification_input.Decoder().decode)
    return list(decoded.map(parser.parse_fn(is_training=False)).as_numpy_iterator())


def test_the_classification_parser_gives_our_images_and_labels(dataset):
    out = dataset("jpeg")
    middles = imagerecords.records(out, "train", transform=lambda image: image[:, 8:40])
    for (pixels, label), (image, expected) in zip(parsed(out, output_size=[32, 32]), middles, strict=True):
        assert label == expected
        assert difference(pixels * STDDEV_RGB + MEAN_RGB, image) < 3


def test_it_takes_png_only_when_told_to(dataset):
    out = dataset("original")
    assert len(parsed(out, output_size=[8, 8], decode_jpeg_only=False)) == 20
    with pytest.raises(tf.errors.InvalidArgumentError, match="JPEG"):
        parsed(out, output_size=[8, 8])


def test_the_manual_s_task_feeds_training(dataset, run_example):
    images, labels = next(run_example("The Model Garden", dataset("jpeg"))["batches"].as_numpy_iterator())
    assert images.shape == (32, 224, 224, 3) and np.isfinite(images).all()
    assert set(labels.tolist()) == {0, 1, 2}


def train_and_evaluate(task, predict=None):
    """Takes a step of training, and returns the scores on eval. `predict` replaces the model's answers."""
    config, model = task.task_config, task.build_model()
    batch = next(iter(task.build_inputs(config.train_data)))
    logs = task.train_step(batch, model, tf_keras.optimizers.SGD(0.0), task.build_metrics(training=True))
    assert np.isfinite(logs["loss"])
    metrics, state = task.build_metrics(training=False), None
    for batch in task.build_inputs(config.validation_data):
        logs = task.validation_step(batch, model, metrics)
        if predict:
            predict(*logs["coco_metric"])
        state = task.aggregate_logs(state, logs)
    return task.reduce_aggregated_logs(state)


def test_the_detection_decoder_gives_our_boxes_and_masks(dataset):
    out = dataset("instances")
    records = tf.data.TFRecordDataset(sorted(map(str, out.glob("Split-train/*"))), "GZIP")
    decoded = records.map(tf_example_decoder.TfExampleDecoder(include_mask=True).decode)
    for theirs, (_, ours) in zip(
        decoded.as_numpy_iterator(), imagerecords.records(out, "train"), strict=True
    ):
        np.testing.assert_allclose(
            theirs["groundtruth_boxes"][:, [1, 0, 3, 2]] * [80, 40, 80, 40], ours["boxes"], atol=1e-4
        )
        np.testing.assert_array_equal(theirs["groundtruth_classes"], ours["labels"] + 1)
        np.testing.assert_array_equal(theirs["groundtruth_instance_masks"], ours["masks"])


def test_the_manual_s_detector_trains_and_the_truth_gets_full_marks(dataset, run_example):
    def the_truth(truth, answers):
        answers |= {
            "num_detections": truth["num_detections"],
            "detection_boxes": truth["boxes"] * tf.tile(answers["image_info"][:, 2:3], [1, 1, 2]),
            "detection_classes": truth["classes"],
            "detection_scores": tf.ones_like(truth["classes"], tf.float32),
        }

    task = run_example("Its detectors and segmenters", dataset("detection"))["task"]
    assert train_and_evaluate(task, the_truth)["AP"] == pytest.approx(1)


def splits(out, config, **more):
    common = {"global_batch_size": 2, "dtype": "float32", **more}
    return {
        "train_data": config(input_path=f"{out}/Split-train/*", is_training=True, **common),
        "validation_data": config(input_path=f"{out}/Split-eval/*", is_training=False, **common),
    }


SMALL = backbones.Backbone(type="resnet", resnet=backbones.ResNet(model_id=10))


def test_mask_r_cnn_trains_and_is_evaluated(dataset, tmp_path):
    model = maskrcnn.MaskRCNN(num_classes=3, input_size=[128, 128, 3], include_mask=True, backbone=SMALL)
    model.roi_sampler.num_sampled_rois = model.roi_generator.num_proposals = (
        model.roi_generator.test_num_proposals
    ) = 16
    model.mask_sampler.num_sampled_masks = model.detection_generator.max_num_detections = 4
    data = splits(dataset("instances"), maskrcnn.DataConfig, file_type="tfrecord_compressed")
    scores = train_and_evaluate(MaskRCNNTask(maskrcnn.MaskRCNNTask(model=model, **data), str(tmp_path)))
    assert 0 <= scores["AP"] <= 1 and 0 <= scores["mask_AP"] <= 1


def test_a_segmenter_trains_and_is_evaluated_on_our_masks(dataset):
    out = dataset("segmentation")
    model = semantic_segmentation.SemanticSegmentationModel(
        num_classes=3,
        input_size=[40, 80, 3],
        backbone=SMALL,
        decoder=decoders.Decoder(type="identity"),
        head=semantic_segmentation.SegmentationHead(level=3),
    )
    data = splits(out, semantic_segmentation.DataConfig, output_size=[40, 80])
    task = SemanticSegmentationTask(semantic_segmentation.SemanticSegmentationTask(model=model, **data))
    assert 0 <= train_and_evaluate(task)["mean_iou"] <= 1
    masks = [labels["masks"] for _, labels in task.build_inputs(data["validation_data"])]
    np.testing.assert_array_equal(
        np.concatenate(masks), [mask for _, mask in imagerecords.records(out, "eval")]
    )
