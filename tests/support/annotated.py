"""Writes boxes and masks as each labelling tool does, and reads them back with plain TensorFlow."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

import imagerecords
from helpers import catalog, encode, examples, lay, photo

WIDTH, HEIGHT = 80, 40
EDGES = ("xmin", "ymin", "xmax", "ymax")
PETS = {
    "1.jpg": [("cat", 8, 4, 32, 24), ("dog", 40, 16, 76, 36)],
    "2.jpg": [("dog", 28, 8, 52, 28)],
    "3.jpg": [],
}


def pictures(names=PETS, folder="images/", size=(WIDTH, HEIGHT)):
    return {folder + name: photo(folder + name, size) for name in names}


def herd(count, names=("cat", "dog")):
    """So many images, with none, one or two boxes each."""
    return {
        f"{n}.jpg": [
            (names[(n + at) % len(names)], 4 + 30 * at, 2 + n % 9, 30 + 30 * at, 30) for at in range(n % 3)
        ]
        for n in range(count)
    }


def outline(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def coco(truth=PETS, categories=None, size=(WIDTH, HEIGHT), **more):
    """`more` goes into every annotation."""
    names = sorted({name for boxes in truth.values() for name, *_ in boxes})
    categories = categories or [{"id": 3 * n + 1, "name": name} for n, name in enumerate(names)]
    ids = {each["name"]: each["id"] for each in categories}
    images = [
        {"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(truth)
    ]
    objects = [
        {"image_id": n, "category_id": ids[name], "bbox": [x, y, r - x, b - y], "iscrowd": 0}
        | {"segmentation": [outline(x, y, r, b)]}
        | more
        for n, boxes in enumerate(truth.values())
        for name, x, y, r, b in boxes
    ]
    return json.dumps({"images": images, "annotations": objects, "categories": categories})


def voc(boxes, size=(WIDTH, HEIGHT), inside=""):
    """The nth object stands on line n + 2."""
    lines = [
        f"<object><name>{name}</name>{inside}<bndbox>"
        + "".join(f"<{edge}>{value}</{edge}>" for edge, value in zip(EDGES, box, strict=True))
        + "</bndbox></object>"
        for name, *box in boxes
    ]
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return "\n".join(["<annotation>", stated, *lines, "</annotation>"])


def voc_files(truth=PETS, folder="Annotations/"):
    return {f"{folder}{Path(name).stem}.xml": voc(boxes) for name, boxes in truth.items()}


def yolo(boxes, names=("cat", "dog")):
    return "".join(
        f"{names.index(name)} {(x + r) / 2 / WIDTH} {(y + b) / 2 / HEIGHT} {(r - x) / WIDTH} "
        f"{(b - y) / HEIGHT}\n"
        for name, x, y, r, b in boxes
    )


def labelme(shapes, path="1.jpg", **more):
    return json.dumps(
        {"shapes": shapes, "imagePath": path, "imageHeight": HEIGHT, "imageWidth": WIDTH} | more
    )


def cvat(shapes_by_image):
    images = (
        f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}">\n{shapes}\n</image>'
        for name, shapes in shapes_by_image.items()
    )
    return "\n".join(["<annotations><version>1.1</version>", *images, "</annotations>"])


def studio(values_by_image, kind="rectanglelabels", size=(WIDTH, HEIGHT)):
    common = {"type": kind, "from_name": "label", "original_width": size[0], "original_height": size[1]}
    return json.dumps(
        [
            {
                "id": n,
                "data": {"image": f"/data/upload/7/5e1f0{n:03x}-{name}"},
                "annotations": [{"id": n, "result": [common | {"value": each} for each in values]}],
            }
            for n, (name, values) in enumerate(values_by_image.items())
        ]
    )


def exports(truth=PETS):
    """The same boxes from each tool, for images in images/."""

    def each(shape):
        return {name: [shape(*box) for box in boxes] for name, boxes in truth.items()}

    def percent(name, x, y, r, b):
        across, down = 100 / WIDTH, 100 / HEIGHT
        sides = {"width": (r - x) * across, "height": (b - y) * down}
        return {"x": x * across, "y": y * down, **sides, "rectanglelabels": [name]}

    rectangles = each(
        lambda name, x, y, r, b: {"label": name, "shape_type": "rectangle", "points": [[r, y], [x, b]]}
    )
    elements = each('<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format)
    rows = {f"labels/{Path(name).stem}.txt": yolo(boxes) for name, boxes in truth.items()}
    return {
        "coco": {"annotations/instances.json": coco(truth)},
        "voc": voc_files(truth),
        "ultralytics": {"data.yaml": "train: images\nnames:\n  0: cat\n  1: dog\n"} | rows,
        "darknet": {"obj.names": "cat\ndog\n"} | rows,
        "labelme": {f"images/{Path(n).stem}.json": labelme(shapes, n) for n, shapes in rectangles.items()},
        "cvat": {"annotations.xml": cvat({name: "\n".join(lines) for name, lines in elements.items()})},
        "label-studio": {"project-7.json": studio(each(percent))},
    }


def png(ids, palette=None):
    picture = Image.fromarray(np.asarray(ids))
    if palette is not None:
        picture.putpalette(bytes(palette))
    return encode(picture, "PNG")


def patch(value=1, box=(28, 8, 52, 28), background=0, dtype=np.uint8):
    ids = np.full((HEIGHT, WIDTH, *np.shape(value)), background, dtype)
    ids[box[1] : box[3], box[0] : box[2]] = value
    return ids


def extent(is_inside):
    rows, columns = np.nonzero(is_inside)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def turned(picture, orientation, format="JPEG"):
    """The image as a camera stores it, with the tag that tells a viewer to turn it."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(picture, format, exif=exif)


HERD = herd(12)
MASKS = {f"masks/{n}.png": png(patch(1 + n % 2, (n, 5, 50, 30))) for n in range(12)}
# The files of a small set for each task.
SETS = {
    "detection": pictures(HERD) | voc_files(HERD),
    "instances": pictures(HERD) | {"coco.json": coco(HERD)},
    "segmentation": pictures(HERD) | MASKS,
}


class Converted:
    def __init__(self, home, files, **options):
        self.images, self.out = lay(home / "in", files), home / "out"
        self.info = imagerecords.convert(self.images, self.out, **options)
        self.warnings = "\n".join(self.info.summary.warnings)

    @property
    def records(self):
        return {Path(each["image/filename"][0].decode()).name: each for each in examples(self.out)}

    @property
    def boxes(self):
        """By file name: each object's class and edges, in stored pixels."""
        found = {}
        for name, record in self.records.items():
            sides = (record["image/width"] + record["image/height"]) * 2
            edges = [
                np.multiply(record[f"image/object/bbox/{e}"], side)
                for e, side in zip(EDGES, sides, strict=True)
            ]
            names = [self.info.class_names[number - 1] for number in record["image/object/class/label"]]
            assert names == [each.decode() for each in record["image/object/class/text"]]
            found[name] = list(zip(names, *np.round(edges, 2).tolist(), strict=True))
        return found

    def masks(self, name="1.jpg"):
        """The masks of its objects, or its one mask of classes."""
        import tensorflow as tf

        record = self.records[name]
        stored = record.get("image/object/mask") or record["image/segmentation/class/encoded"]
        assert {Image.open(io.BytesIO(each)).mode for each in stored} == {"L"}
        return [tf.io.decode_png(each).numpy()[..., 0] for each in stored]

    @property
    def rejected(self):
        rows = catalog(self.out).items()
        return {path: (row["reason"], row["detail"]) for path, row in rows if row["status"] == "rejected"}


def squares(count, seed=0):
    """A COCO set that can be learnt: each image has a red or a green square, on noise."""
    random, files, images, annotations = np.random.default_rng(seed), {}, [], []
    for number in range(count):
        side, label = int(random.integers(20, 30)), number % 2
        left, top = random.integers(0, 64 - side, 2).tolist()
        pixels = np.array(Image.fromarray(random.integers(0, 110, (8, 8, 3), np.uint8)).resize((64, 64)))
        pixels[top : top + side, left : left + side, label] = 250
        files[name := f"images/{seed}-{number}.png"] = png(pixels)
        images.append({"id": number, "file_name": name})
        outline = [left, top, left + side, top, left + side, top + side, left, top + side]
        annotations.append(
            {"id": number, "image_id": number, "category_id": label, "segmentation": [outline]}
        )
    categories = [{"id": 0, "name": "red"}, {"id": 1, "name": "green"}]
    return files | {
        "coco.json": json.dumps({"images": images, "annotations": annotations, "categories": categories})
    }
