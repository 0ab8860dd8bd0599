"""Boxes from label files: Prophesee's, COCO's, Pascal VOC's and YOLO's."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.functional.boxes import boxes_from_corners
from crest_plugin.readers.arrays import numpy_arrays

_MOST_CLASSES = 10_000
_OLDER_NAMES = {"ts": "t", "confidence": "class_confidence"}


@dataclass(frozen=True)
class Labels:
    """One recording's boxes.

    Attributes:
        corners: x1, y1, x2, y2 of each, in pixels of ``size``, or as shares of it if that is None.
        names: The class of each.
        size: The sensor's width and height.
        classes: All classes in the order that the file numbers them, if it does.
    """

    corners: list[list[float]]
    names: list[str]
    size: tuple[int, int] | None
    classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        corners = np.reshape(self.corners, (-1, 4))
        if not (np.isfinite(corners).all() and (corners[:, 2:] >= corners[:, :2]).all()):
            raise InputError("a box is inverted or not finite")


def read_prophesee(path: Path) -> np.ndarray:
    """A ``_bbox.npy`` file under either naming of its fields."""
    with numpy_arrays(path) as arrays, _blaming(path, "Prophesee"):
        table = arrays[""][:]
        return boxes_from_columns({_OLDER_NAMES.get(n, n): table[n] for n in table.dtype.names})


def boxes_from_columns(columns: dict[str, Any]) -> np.ndarray:
    """Boxes from columns t, x, y, w, h and class_id, and optionally track_id."""
    names = ["t", "x", "y", "w", "h", "class_id", *columns.keys() & {"track_id"}]
    corners = np.zeros((len(columns["t"]), 4))
    return boxes_from_corners(corners, **{name: columns[name] for name in names})


def read_coco(path: Path) -> dict[str, Labels]:
    """Each image's labels by its file's stem. Crowds are left out, and other JSON has none."""
    with _blaming(path, "COCO"):
        content = json.loads(path.read_bytes())
        if not (isinstance(content, dict) and "images" in content):
            return {}
        classes = {category["id"]: str(category["name"]) for category in content["categories"]}
        found: dict[Any, tuple[Any, Any]] = {image["id"]: ([], []) for image in content["images"]}
        for entry in content["annotations"]:
            if not entry.get("iscrowd"):
                x, y, w, h = map(float, entry["bbox"])
                found[entry["image_id"]][0].append([x, y, x + w, y + h])
                found[entry["image_id"]][1].append(classes[entry["category_id"]])
        ordered = [classes[number] for number in sorted(classes)]
        labels = {
            PureWindowsPath(image["file_name"]).stem: Labels(
                *found[image["id"]], (int(image["width"]), int(image["height"])), ordered
            )
            for image in content["images"]
        }
        if len(labels) < len(content["images"]):
            raise InputError("two images share a file name")
        return labels


def read_voc(path: Path) -> Labels:
    """One XML file's labels."""
    with _blaming(path, "Pascal VOC"):
        root: Any = ElementTree.parse(path).getroot()
        objects, sides = root.findall("object"), ("xmin", "ymin", "xmax", "ymax")
        width, height = (int(float(root.findtext(f"size/{side}"))) for side in ("width", "height"))
        corners = [[float(entry.findtext(f"bndbox/{side}")) for side in sides] for entry in objects]
        return Labels(
            corners, [entry.findtext("name").strip() for entry in objects], (width, height)
        )


def read_yolo(path: Path, classes: list[str] | None) -> Labels:
    """One text file's labels. Without ``classes``, their numbers name them."""
    with _blaming(path, "YOLO"):
        corners, names = [], []
        for line in path.read_text(encoding="utf-8-sig").splitlines():
            if line.strip():
                number, x, y, w, h = map(float, line.split())
                if not (
                    number.is_integer() and 0 <= number < _MOST_CLASSES and max(x, y, w, h) <= 1.5
                ):
                    raise InputError(f"{line!r} is not a class number, then shares of the frame")
                corners.append([x - w / 2, y - h / 2, x + w / 2, y + h / 2])
                names.append(classes[int(number)] if classes else str(int(number)))
        numbers = range(max(map(int, names), default=-1) + 1) if not classes else ()
        return Labels(corners, names, None, classes or list(map(str, numbers)))


def read_yolo_classes(path: Path) -> list[str]:
    """The names in a ``data.yaml``, or in a file with one a line."""
    import yaml

    with _blaming(path, "YOLO", yaml.YAMLError):
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix != ".yaml":
            return [line.strip() for line in text.strip().splitlines()]
        names = yaml.safe_load(text)["names"]
        return [str(names[number]) for number in range(len(names))]


@contextmanager
def _blaming(path: Path, kind: str, *others: type[Exception]) -> Iterator[None]:
    usual = (ValueError, TypeError, LookupError, AttributeError, ElementTree.ParseError)
    caught: tuple[type[Exception], ...] = (*usual, *others)
    try:
        yield
    except caught as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is no sound {kind} label file ({cause}); mend it") from error
