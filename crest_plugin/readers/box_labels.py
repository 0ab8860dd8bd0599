"""Boxes from label files: Prophesee's, COCO's, Pascal VOC's and YOLO's."""

import json
import math
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.arrays import numpy_arrays
from crest_plugin.readers.box_arrays import boxes_from_corners

_MOST_CLASSES = 10_000
_FARTHEST = 10**6  # pixels
_OLDER_NAMES = {"ts": "t", "confidence": "class_confidence"}
_BOX_FIELDS = ("t", "x", "y", "w", "h", "class_id")
_NO, _YES = ("0", "0.0", "false", "no", "none", ""), ("1", "1.0", "true", "yes")


@dataclass(frozen=True)
class Labels:
    """One recording's boxes.

    Attributes:
        corners: x1, y1, x2, y2 of each, in pixels of ``size``, or as shares of it if that is None.
        names: The class of each.
        size: The width and height of the picture that they were drawn on.
        classes: All classes in the order that the file numbers them, if it does.
    """

    corners: list[list[float]]
    names: list[str]
    size: tuple[int, int] | None
    classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        for x1, y1, x2, y2 in self.corners:
            if x2 < x1 or y2 < y1:
                raise InputError(f"the box from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}) is inverted")
            sides = (x1, y1, x2 - x1, y2 - y1)
            # Such numbers may start at a corner or at the centre, so they cannot just be scaled.
            if self.size and max(map(abs, sides)) <= 1 and any(side % 1 for side in sides):
                raise InputError("its boxes are shares of the picture, where pixels are due")


def read_prophesee(path: Path) -> np.ndarray:
    """A ``_bbox.npy`` file under either naming of its fields."""
    with numpy_arrays(path) as arrays:
        table = arrays[""][:]
    columns = {_OLDER_NAMES.get(name, name): table[name] for name in table.dtype.names or ()}
    with _naming(path, "Prophesee label file"):
        for name in _BOX_FIELDS:
            column = _field(columns, name)
            if column.ndim != 1 or column.dtype.kind not in "iuf" or not np.isfinite(column).all():
                raise InputError(f"its {name} is not one finite number a box")
    return boxes_from_columns(columns)


def boxes_from_columns(columns: dict[str, Any]) -> np.ndarray:
    """Boxes from columns t, x, y, w, h and class_id, and optionally track_id."""
    names = [*_BOX_FIELDS, *columns.keys() & {"track_id"}]
    corners = np.zeros((len(columns["t"]), 4))
    return boxes_from_corners(corners, **{name: columns[name] for name in names})


def read_coco(path: Path) -> list[tuple[str, Labels]]:
    """Each image's file name and labels. Crowds are left out, and other JSON has none."""
    with _naming(path, "COCO file", json.JSONDecodeError, RecursionError):
        content = json.loads(_text(path), parse_int=str)  # some tools quote numbers anyway
        if not (isinstance(content, dict) and "images" in content):
            return []
        categories, images = _by_id(content, "categories"), _by_id(content, "images")
        classes = {key: _class_name(_field(entry, "name")) for key, entry in categories.items()}
        found: dict[str, tuple[Any, Any]] = {key: ([], []) for key in images}
        for entry in _list(content, "annotations"):
            corners, names = _referred(entry, "image_id", found)
            if not _is_crowd(entry):
                if len(box := _list(entry, "bbox")) != 4:
                    raise InputError(f"the bbox {box!r:.60} is not x, y, width and height")
                x, y, w, h = map(_number, box)
                corners.append([x, y, x + w, y + h])
                names.append(_referred(entry, "category_id", classes))
        in_order = sorted(classes, key=lambda key: key.zfill(20) if key.isdigit() else key)
        ordered = [classes[key] for key in in_order]
        labels = []
        for key, image in images.items():
            size = _size(_field(image, "width"), _field(image, "height"))
            labels.append((_name(_field(image, "file_name")), Labels(*found[key], size, ordered)))
        return labels


def read_voc(path: Path) -> Labels:
    """One XML file's labels."""
    with _naming(path, "Pascal VOC file"):
        try:
            root = ElementTree.fromstring(path.read_bytes())
        except (ElementTree.ParseError, LookupError, ValueError) as error:  # or a strange encoding
            raise InputError(str(error)) from error
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()  # without any namespace
        corners, names = [], []
        for entry in root.iter("object"):
            box = _child(entry, "bndbox")
            sides = ("xmin", "ymin", "xmax", "ymax")
            corners.append([_number(_child(box, side).text) for side in sides])
            names.append(_class_name(_child(entry, "name").text))
        if not corners and root.find(".//bndbox") is not None:
            raise InputError("a <bndbox> lies in no <object>")
        size = _child(root, "size")
        return Labels(
            corners, names, _size(_child(size, "width").text, _child(size, "height").text)
        )


def read_yolo(path: Path, classes: list[str] | None) -> Labels:
    """One text file's labels. Without ``classes``, their numbers name them."""
    with _naming(path, "YOLO label file"):
        corners, numbers = [], []
        for line in _text(path).splitlines():
            if not (cells := line.partition("#")[0].split()):
                continue
            if len(cells) != 5:
                raise InputError(f"{line[:60]!r} is not five numbers with spaces between them")
            number, x, y, w, h = map(_number, cells)
            are_shares = min(x, y) >= -0.5 and max(x, y, w, h) <= 1.5
            if not (number.is_integer() and 0 <= number < _MOST_CLASSES and are_shares):
                raise InputError(f"{line[:60]!r} is not a class number, then shares of the frame")
            if classes and number >= len(classes):
                raise InputError(
                    f"it has class {number:g}, but the list ends at {len(classes) - 1}"
                )
            corners.append([x - w / 2, y - h / 2, x + w / 2, y + h / 2])
            numbers.append(int(number))
        classes = classes or [str(number) for number in range(max(numbers, default=-1) + 1)]
        return Labels(corners, [classes[number] for number in numbers], None, classes)


def read_yolo_classes(path: Path) -> list[str]:
    """The names as typed in a ``data.yaml``, or in a file with one a line."""
    import yaml

    with _naming(path, "list of classes", yaml.YAMLError, RecursionError):
        text = _text(path)
        if path.suffix.lower() == ".yaml":
            # The base loader leaves all as text, where others make True of "on" and 8 of "010".
            _refuse_repeated_keys(yaml.compose(text, yaml.BaseLoader), depth=2)
            return _yaml_names(yaml.load(text, yaml.BaseLoader))
        lines = [line.strip() for line in text.strip().splitlines()]
        if any(not line or line.startswith("#") for line in lines):
            raise InputError("an empty line or a comment leaves the classes' numbers in doubt")
        if len(lines) == 1 and "," in lines[0]:
            raise InputError("it needs one name a line, without commas between them")
        if not lines:
            raise InputError("it is empty")
        return [_class_name(line) for line in lines]


def _refuse_repeated_keys(node: Any, depth: int) -> None:
    """PyYAML would keep the last in silence."""
    if depth and node and node.id == "mapping":
        keys = [key.value for key, _ in node.value if key.id == "scalar"]
        if len(set(keys)) < len(keys):
            raise InputError("it has a key twice")
        for _, value in node.value:
            _refuse_repeated_keys(value, depth - 1)


def _yaml_names(content: Any) -> list[str]:
    names = _field(content, "names")
    if isinstance(names, str):
        names = names.split(",")
    elif isinstance(names, dict):
        by_number = {_number(key): name for key, name in names.items()}
        if sorted(by_number) != list(range(len(names))):
            raise InputError("its names are not numbered 0, 1, 2 and so on")
        names = [by_number[number] for number in range(len(names))]
    if content.get("nc") and _number(content["nc"]) != len(names):
        raise InputError(f"nc is {content['nc']}, but there are {len(names)} names")
    return [_class_name(name) for name in names]


def _text(path: Path) -> str:
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError("it is not text in UTF-8") from error


def _field(entry: Any, key: str) -> Any:
    if not (isinstance(entry, dict) and key in entry):
        raise InputError(f"it lacks {key!r}")
    return entry[key]


def _list(entry: Any, key: str) -> list[Any]:
    if not isinstance(value := _field(entry, key), list):
        raise InputError(f"its {key!r} is no list")
    return value


def _by_id(content: Any, key: str) -> dict[str, Any]:
    entries = _list(content, key)
    by_id = {_id(entry, "id"): entry for entry in entries}
    if len(by_id) < len(entries):
        raise InputError(f"two of its {key} share an id")
    return by_id


def _id(entry: Any, key: str) -> str:
    """The same for 7, 7.0 and "7"."""
    return _name(_field(entry, key)).removesuffix(".0")


def _referred(annotation: Any, key: str, by_id: dict[str, Any]) -> Any:
    if (wanted := _id(annotation, key)) not in by_id:
        raise InputError(f"an annotation has the {key} {wanted:.60}, which is not listed")
    return by_id[wanted]


def _is_crowd(annotation: dict[str, Any]) -> bool:
    word = str(annotation.get("iscrowd")).strip().lower()
    if word not in _NO + _YES:
        raise InputError(f"iscrowd is {word:.60}, not 0 or 1")
    return word in _YES


def _child(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    if len(children := parent.findall(tag)) != 1:
        raise InputError(f"<{parent.tag}> has {len(children)} of <{tag}>, not one")
    return children[0]


def _name(value: Any) -> str:
    if not (isinstance(value, str | float) and str(value).strip()):
        raise InputError("a name or an id is empty, or is no plain text")
    return str(value).strip()


def _class_name(value: Any) -> str:
    """The same for spellings that look the same, so that one class does not become two."""
    return unicodedata.normalize("NFC", " ".join(_name(value).split()))


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (ValueError, TypeError, OverflowError):
        number = math.nan
    if not abs(number) <= _FARTHEST:
        raise InputError(f"{value!r:.60} is no finite number up to {_FARTHEST:,}")
    return number


def _size(width: Any, height: Any) -> tuple[int, int]:
    size = int(_number(width)), int(_number(height))
    if min(size) < 1:
        raise InputError(f"its picture is {size[0]}×{size[1]}")
    return size


@contextmanager
def _naming(path: Path, kind: str, *parser_errors: type[Exception]) -> Iterator[None]:
    """Add the file's name to a refusal of its content."""
    refusals: tuple[type[Exception], ...] = (InputError, *parser_errors)
    try:
        yield
    except refusals as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is no sound {kind} ({cause}); mend it") from error
