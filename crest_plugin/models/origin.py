"""What a model was trained on."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Origin:
    """The data behind a model, so that scoring can read its like and recognise it.

    Attributes:
        dataset: The name by which a folder of such data is opened.
        options: The recipe's ``[data]``.
        validation_share: Of the training split, held out.
        validation_split: Whether a validation split of the data's own was used instead, if any.
        fingerprint: Of the training split's names, sizes and labels.
        digests: Of its recordings' contents, each of ``files.DIGEST_LENGTH`` hex digits.
        orientation_is_known: False if it may have been trained on AEDAT 2's stored orientation
            without saying so, as before format 2.
    """

    dataset: str = "folder"
    options: dict[str, Any] = field(default_factory=dict)
    validation_share: float = 0.1
    validation_split: bool = True
    fingerprint: str | None = None
    digests: tuple[str, ...] = field(default=(), repr=False)
    orientation_is_known: bool = True
