"""Converters from [T, H, W] masks of 0 and 255 to the formats that segmenters output.

Each of `MASK_ARRAY_FORMATS` returns one array per frame. Each of `MASK_IMAGE_FORMATS` returns one
encoded image per frame.
"""

from io import BytesIO

import cv2
import numpy as np
from PIL import Image


def _map_frames(transform):
    return lambda masks: [transform(mask) for mask in masks]


def _blur_mask(mask):
    return cv2.GaussianBlur(mask, (3, 3), 0.5)


def _crop_mask(mask):
    left, top, width, height = cv2.boundingRect(mask)
    return mask[top : top + height, left : left + width]


def _label_parts(mask):
    """Return a label map with the classes 1 to 3 from top to bottom."""
    return (mask // 255 * (1 + 3 * np.arange(len(mask)) // len(mask))[:, None]).astype(np.uint8)


def _insert_empty_frames(masks):
    blank = np.zeros_like(masks[0])
    return [blank] * 3 + [blank if i in (9, 29) else m for i, m in enumerate(masks)] + [blank] * 3


def _add_speck(mask):
    mask = mask.copy()
    mask[1:3, 1:3] = 255
    return mask


def _encode_image(image, file_format="PNG", **options):
    file = BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def _make_encoder(transform=lambda mask: mask, file_format="PNG"):
    return _map_frames(lambda mask: _encode_image(Image.fromarray(transform(mask)), file_format))


def _make_palette_encoder(colors, get_indices=lambda mask: mask // 255, **options):
    def encode_mask(mask):
        image = Image.fromarray(get_indices(mask))
        image.putpalette(np.ravel(colors).tolist())
        return _encode_image(image, **options)

    return _map_frames(encode_mask)


MASK_ARRAY_FORMATS = {
    "0/255": list,
    "0/1": _map_frames(lambda mask: mask // 255),
    "boolean": _map_frames(lambda mask: mask > 0),
    "gray-edged": _map_frames(_blur_mask),
    "three-channel": _map_frames(lambda mask: np.dstack([mask] * 3)),
    "one channel": _map_frames(lambda mask: mask[..., None]),
    "probabilities": _map_frames(lambda mask: _blur_mask(mask).astype(np.float32) / 255),
    "logits": _map_frames(lambda mask: mask / 16 - 8),
    "class numbers": _map_frames(lambda mask: _label_parts(mask).astype(np.int64)),
    "cropped": _map_frames(_crop_mask),
    "some empty frames": _insert_empty_frames,
    "a speck in the corner": _map_frames(_add_speck),
    "inverted": _map_frames(np.invert),
    "inverted 0/1": _map_frames(lambda mask: 1 - mask // 255),
    "inverted and cropped": _map_frames(lambda mask: ~_crop_mask(mask)),
}

MASK_IMAGE_FORMATS = {
    "gray PNG": _make_encoder(),
    "0/1 PNG": _make_encoder(lambda mask: mask // 255),
    "1-bit PNG": _make_encoder(lambda mask: mask > 0),
    "16-bit PNG": _make_encoder(lambda mask: mask * np.uint16(257)),
    "RGB PNG": _make_encoder(lambda mask: np.dstack([mask] * 3)),
    "alpha PNG": _make_encoder(lambda mask: np.dstack([np.full_like(mask, 255)] * 3 + [mask])),
    "JPEG": _make_encoder(file_format="JPEG"),
    "palette PNG": _make_palette_encoder([(0, 0, 0), (128, 0, 0)]),
    "palette PNG, red on blue": _make_palette_encoder([(0, 0, 255), (255, 0, 0)]),
    "palette PNG, black on white": _make_palette_encoder([(255, 255, 255), (0, 0, 0)]),
    "palette PNG, transparent": _make_palette_encoder([(0, 0, 0), (0, 0, 0)], transparency=0),
    "palette PNG of body parts": _make_palette_encoder(
        [(0, 0, 0), (255, 0, 0), (0, 85, 0), (0, 0, 128)], _label_parts
    ),
}
