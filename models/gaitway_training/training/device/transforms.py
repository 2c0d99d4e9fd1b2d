"""Random transforms of a canvas [N, T, CANVAS_HEIGHT, 64]. Parameters are drawn once per clip."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from gaitway_models.samples.sample import NETWORK_HEIGHT
from gaitway_training.training.device.geometry import (
    CANVAS_HEIGHT,
    estimate_side_view,
    get_coordinates,
    mirror_clips,
    remove_margin,
    warp_canvas,
)
from gaitway_training.training.device.random_source import RandomSource


def change_body_shape(canvas: Tensor, random: RandomSource, clips_per_subject: int) -> Tensor:
    """Give each subject new proportions, girth and lean, which makes a new identity.

    The deviations are about those between real people. Depth and lean show in side views, and
    breadth in frontal ones.
    """
    subject_count = len(canvas) // clips_per_subject
    x, y = get_coordinates(canvas.device)

    def draw_curve(std: float, knots: int) -> Tensor:
        curves = random.draw_curves(std, subject_count, knots, NETWORK_HEIGHT)
        rows = (y[:, 0] * NETWORK_HEIGHT).long().clamp(0, NETWORK_HEIGHT - 1)
        return curves[:, rows].repeat_interleave(clips_per_subject, dim=0)

    def draw_girth() -> Tensor:
        return draw_curve(0.05, knots=5) + draw_curve(0.04, knots=1)

    side = estimate_side_view(remove_margin(canvas))
    girth = 0.9 * draw_girth() + 0.45 * torch.lerp(draw_girth(), draw_girth(), side)
    rise = draw_curve(0.02, knots=5) * torch.sin(math.pi * y).clamp(min=0).sqrt()
    return warp_canvas(canvas, x * girth.exp() + side * draw_curve(0.0125, knots=3), y + rise)


def change_clothing(canvas: Tensor, random: RandomSource) -> Tensor:
    """Widen the body by up to two pixels a side, between a collar and a hem."""
    count = len(canvas)
    _, y = get_coordinates(canvas.device)
    collar = random.draw_uniform(0.13, 0.2, count, 1, 1)
    hem = 0.48 + 0.25 * random.draw_uniform(0, 1, count, 1, 1) ** 2
    growth = random.draw_uniform(0, 1.6, count, 1, 1)
    growth = growth + random.draw_curves(0.5, count, 6, CANVAS_HEIGHT)
    growth = (growth.clamp(0, 2) * (y > collar) * (y < hem))[:, None]
    once, twice = (functional.max_pool2d(canvas, (1, 2 * r + 1), 1, (0, r)) for r in (1, 2))
    return canvas.lerp(once, growth.clamp(max=1)).lerp(twice, (growth - 1).clamp(min=0))


def add_gesture(canvas: Tensor, random: RandomSource) -> Tensor:
    """Draw an arm whose hand rises toward the head or the chest, and bend the neck forward."""
    count, frame_count = canvas.shape[:2]
    x, y = get_coordinates(canvas.device)
    side = estimate_side_view(remove_margin(canvas))[:, None]

    def draw_uniform(low: float, high: float) -> Tensor:
        return random.draw_uniform(low, high, count, 1, 1, 1)

    def draw_angle(low: float, high: float) -> Tensor:
        motion = random.draw_curves(15, count, 3, frame_count)[..., None]
        return torch.deg2rad(draw_uniform(low, high) + motion)

    # Subjects walk toward negative x. In a frontal view the arm is on either side.
    direction = torch.where(draw_uniform(0, 1) < (1 - side) / 2, 1, -1)
    start_x, start_y = direction * 0.09 * (1 - side), draw_uniform(0.19, 0.23)
    upper_arm = draw_angle(10, 85)
    for angle, radius in ((upper_arm, 0.028), (upper_arm + draw_angle(80, 150), 0.022)):
        along_x, along_y = direction * angle.sin(), angle.cos()
        length = draw_uniform(0.12, 0.19)
        offset_x, offset_y = x - start_x, y - start_y
        position = (offset_x * along_x + offset_y * along_y).clamp(min=0).minimum(length)
        distance = torch.hypot(offset_x - position * along_x, offset_y - position * along_y)
        canvas = canvas.maximum(((radius - distance) * NETWORK_HEIGHT + 0.5).clamp(0, 1))
        start_x, start_y = start_x + length * along_x, start_y + length * along_y
    bend = side[:, 0] * random.draw_uniform(0, 1, count, 1, 1) ** 3 * (0.35 - y).clamp(min=0) ** 2
    return warp_canvas(canvas, x + 0.7 * bend, y - 0.25 * bend)


def change_viewpoint(canvas: Tensor, random: RandomSource) -> Tensor:
    """Approximate another camera pitch and roll, and the other side of a frontal view.

    From above, the legs are foreshortened, the shoulders are wider, and an oblique stride is
    sheared vertically.
    """
    count = len(canvas)
    x, y = get_coordinates(canvas.device)
    is_frontal = estimate_side_view(remove_margin(canvas)) < 0.1
    is_mirrored = is_frontal & (random.draw_uniform(0, 1, count, 1, 1) < 0.5)
    canvas = torch.where(is_mirrored[:, None], mirror_clips(canvas), canvas)
    pitch = random.draw_uniform(-0.5, 1, count, 1, 1)
    aspect, shear, roll = (random.draw_normal(d, count, 1, 1) for d in (0.03, 0.12, 0.025))
    scale = torch.exp(aspect + pitch * (0.14 * (y - 0.5) - 0.04))
    source_y = y - 0.12 * pitch * y * (1 - y) + shear * x * y
    return warp_canvas(canvas, x * scale + roll * (y - 0.5), source_y)


def soften_outline(canvas: Tensor, random: RandomSource) -> Tensor:
    """Blur, then threshold at a noisy level, as a neural segmenter does on a small person."""
    count = len(canvas)

    def draw_uniform(low: float, high: float) -> Tensor:
        return random.draw_uniform(low, high, count, 1, 1, 1)

    blurred = _blur(canvas, draw_uniform(0.5, 1.6))
    level = draw_uniform(0.3, 0.6) + draw_uniform(0, 0.2) * random.draw_field(canvas, 6)
    softened = (blurred - level.clamp(0.2, 0.85)) * draw_uniform(3, 8) + 0.5
    return softened.clamp(0, 1) * (blurred > 0.1)


def add_holes(canvas: Tensor, random: RandomSource) -> Tensor:
    """Remove patches of the body, as background subtraction does where contrast is low."""
    count = len(canvas)
    bands = random.draw_curves(0.4, count, 7, CANVAS_HEIGHT)[:, None]
    level = random.draw_uniform(0.7, 1.7, count, 1, 1, 1)
    return canvas * (4 * (level - bands - random.draw_field(canvas, 3))).clamp(0, 1)


def rotate_canvas(canvas: Tensor, random: RandomSource) -> Tensor:
    """Rotate by up to ten degrees."""
    return _rotate(canvas, random.draw_uniform(-10, 10, len(canvas), 1, 1))


def change_perspective(canvas: Tensor, random: RandomSource) -> Tensor:
    """Move each corner of the frame inward by up to 9 columns of 64."""
    x, y = get_coordinates(canvas.device)
    top, bottom = random.draw_uniform(0, 9 / 64, 2, 2, len(canvas), 1, 1)
    left, right = top + (bottom - top) * y
    return warp_canvas(canvas, (x + 0.5 - left) / (1 - left - right) - 0.5, y)


def erase_rectangle(canvas: Tensor, random: RandomSource) -> Tensor:
    """Erase one rectangle of 5 to 20% of the frame."""
    count = len(canvas)
    x, y = get_coordinates(canvas.device)
    area = random.draw_uniform(0.05, 0.2, count, 1, 1)
    height = torch.sqrt(area * random.draw_uniform(0.3, 3.3, count, 1, 1))
    width = area / height
    top, left = (random.draw_uniform(0, 1, count, 1, 1) * (1 - size) for size in (height, width))
    is_inside = (y > top) & (y < top + height) & (x + 0.5 > left) & (x + 0.5 < left + width)
    return canvas * ~is_inside[:, None]


def add_site_defect(canvas: Tensor, random: RandomSource) -> Tensor:
    """Apply one strong defect to all the clips, as a camera or a segmenter does to a whole site.

    It is a combination of a wrong aspect ratio, roll, a smooth distortion, dilation or erosion,
    a ground shadow and holes.
    """
    host = random.host
    x, y = get_coordinates(canvas.device)
    is_applied = host.random(6) < 0.25
    is_applied[host.integers(6)] = True
    stretches, rolls, distorts, dilates, shadows, perforates = is_applied
    if dilates:
        level = host.uniform(0.06, 0.3) if host.random() < 0.75 else host.uniform(0.65, 0.8)
        blurred = _blur(canvas, random.draw_uniform(1, 2.2, 1, 1, 1, 1))
        canvas = ((blurred - level) * 10 + 0.5).clamp(0, 1)
    if shadows:
        half_width, half_height = host.uniform(0.1, 0.35), host.uniform(0.015, 0.06)
        offset = host.uniform(-1, 1) * half_width + random.draw_normal(
            0.02, *canvas.shape[:2], 1, 1
        )
        radius = torch.hypot((x - offset) / half_width, (y - 0.98) / half_height)
        canvas = canvas.maximum((4 * (1 - radius)).clamp(0, 1))
    if perforates:
        canvas = add_holes(canvas, random)
    if stretches:
        canvas = warp_canvas(canvas, x * math.exp(host.uniform(-0.4, 0.75)), y)
    if rolls:
        canvas = _rotate(canvas, random.draw_uniform(-18, 18, 1, 1, 1))
    if distorts:
        girth, rise, lean = (random.draw_curves(d, 1, 4, CANVAS_HEIGHT) for d in (0.2, 0.05, 0.03))
        canvas = warp_canvas(canvas, x * girth.exp() + lean, y + rise * 4 * y * (1 - y))
    return canvas


def _rotate(canvas: Tensor, degrees: Tensor) -> Tensor:
    x, y = get_coordinates(canvas.device)
    cosine, sine = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return warp_canvas(canvas, cosine * x - sine * (y - 0.5), sine * x + cosine * (y - 0.5) + 0.5)


def _blur(canvas: Tensor, sigma: Tensor) -> Tensor:
    """Apply a Gaussian blur. `sigma` is in pixels, and broadcasts to [N, 1, 1, 1]."""

    def build_kernel(size: int) -> Tensor:
        pixels = torch.arange(size, device=canvas.device)
        return torch.softmax(-((pixels[:, None] - pixels) ** 2) / (2 * sigma**2), dim=-1)

    return build_kernel(canvas.shape[2]) @ canvas @ build_kernel(canvas.shape[3]).mT
