"""The sensor that a folder's boxes lie on, and their scale to it."""

from collections.abc import Sequence
from pathlib import Path

from crest_plugin.errors import InputError
from crest_plugin.readers.box_labels import Labels
from crest_plugin.readers.recording import USUAL_SENSORS

Size = tuple[int, int]  # width and height

_FILLED = 0.75  # the share of a picture's width or height that its own events reach
_ROUNDING = 0.01  # by which the two sides' scales may differ
_REMEDY = "set sensor_size (in a recipe, mestor.sensor_size)"


def sensor_of(
    labels: Sequence[Labels],
    stated: set[Size],
    reach: Size,
    given: tuple[int, ...] | None,
    root: Path,
) -> Size:
    """The sensor, from the best evidence.

    Args:
        labels: Each recording's.
        stated: The sizes that the recordings' files state.
        reach: The smallest size that holds all events.
        given: The user's word.
        root: For messages.
    """
    if len(stated) > 1:
        raise InputError(f"the recordings under {root} are of the sizes {sorted(stated)}; use one")
    if stated:
        return min(stated)
    pictures = {found.size for found in labels if found.size}
    holding = [size for size in pictures if size[0] >= reach[0] and size[1] >= reach[1]]
    if given:
        # A frame may be given larger than the sensor, which does not move the boxes.
        return min([(given[0], given[1]), *holding], key=lambda size: size[0] * size[1])
    if reach in USUAL_SENSORS:
        return reach
    events = f"the events under {root} reach {reach[0]}×{reach[1]}"
    if not pictures:
        raise InputError(
            f"YOLO labels are shares of the sensor, whose size is ambiguous: {events}; {_REMEDY}"
        )
    if len(pictures) == 1 and holding and _is_sensor(holding[0], reach, labels):
        return holding[0]
    sizes = " and ".join(f"{width}×{height}" for width, height in sorted(pictures)[:3])
    raise InputError(f"the labels are for pictures of {sizes}, but {events}; {_REMEDY}")


def scale_to(sensor: Size, labels: Labels, path: Path) -> tuple[float, float]:
    """What takes the x and y of the labels in ``path`` to the sensor's pixels."""
    if not labels.size:
        return sensor
    across, down = sensor[0] / labels.size[0], sensor[1] / labels.size[1]
    if abs(across / down - 1) > _ROUNDING:  # stretched, cropped or padded: nothing says which
        raise InputError(
            f"{path} is for a picture of {labels.size[0]}×{labels.size[1]}, which has another "
            f"shape than the {sensor[0]}×{sensor[1]} sensor; save the labels in the sensor's pixels"
        )
    return across, down


def _is_sensor(picture: Size, reach: Size, labels: Sequence[Labels]) -> bool:
    """Whether events that stay within ``reach`` are in the picture's pixels."""
    if reach[0] >= _FILLED * picture[0] or reach[1] >= _FILLED * picture[1]:
        return True
    boxes = (corners for found in labels for corners in found.corners)
    return picture in USUAL_SENSORS and all(
        (x1 + x2) / 2 <= reach[0] and (y1 + y2) / 2 <= reach[1] for x1, y1, x2, y2 in boxes
    )
