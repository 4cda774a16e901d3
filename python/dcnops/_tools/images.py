"""Reads a picture as it is meant to be seen, at any bit depth."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dcnops._errors import ModelError, summary


def read(path: Path, channels: int, size: tuple[int, int]) -> np.ndarray:
    """[H, W, channels] in RGB or grey, for a `size` of (W, H). Black is 0 and white is 1."""
    try:
        # Given a path, Pillow maps a rotated TIFF with its width and height exchanged.
        with path.open("rb") as file, Image.open(file) as stored:
            image = ImageOps.exif_transpose(stored)
        # Pillow's deep modes are grey, and its conversion from them to bytes clips.
        if image.mode.startswith(("I", "F")):
            white = 1 if image.mode == "F" else 65535
            image = Image.fromarray(np.asarray(image, np.float32))
        else:
            white, image = 255, image.convert("RGB" if channels == 3 else "L")
        pixels = np.atleast_3d(np.asarray(image.resize(size))) / white
    except Image.UnidentifiedImageError:
        raise ModelError(f"cannot read the image {path}: its format is unknown") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or summary(error)
        raise ModelError(f"cannot read the image {path}: {cause}") from None
    return np.broadcast_to(pixels, (size[1], size[0], channels))
