"""Builds the geometry of a posed, clothed body as chains of ellipsoids."""

from dataclasses import dataclass

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.synthetic.kinematics import SOLE_RADIUS, Arm, Leg, Pose, stack_vectors
from gaitway_models.synthetic.outfit import Bag
from gaitway_models.synthetic.textures import Material
from gaitway_models.synthetic.walker import Walker

type Ellipsoid = tuple[Floats, tuple[float, float, float]]
"""Centers [T, 3] and radii (forward, up, left)."""


@dataclass(frozen=True)
class BodyPart:
    """The union of the convex hulls of consecutive ellipsoids, listed from top to bottom.

    Attributes:
        texture_range: Fractions of the texture's height at the first and the last ellipsoid.
        anchor: [T, 3]. Parts are drawn back to front by its depth, and in list order on a tie.
    """

    material: Material
    texture_range: tuple[float, float]
    anchor: Floats
    ellipsoids: list[Ellipsoid]


def build_body_parts(walker: Walker, pose: Pose) -> list[BodyPart]:
    """Return all parts of `walker` in `pose`, including clothes, hair and bag."""
    parts = [part for leg in pose.legs.values() for part in _build_leg(walker, leg)]
    parts += _build_trunk(walker, pose) + _build_head(walker, pose) + _build_bag(walker, pose)
    return parts + [part for arm in pose.arms.values() for part in _build_arm(walker, arm)]


def _get_axis_anchor(pose: Pose) -> Floats:
    """Return the anchor shared by all parts on the body axis.

    It is raised so that the trunk is drawn over the legs: camera elevation is never negative.
    """
    return np.broadcast_to(stack_vectors(0, 0.1, 0), pose.pelvis.shape)


def _make_anchor(offset: Floats) -> Floats:
    return np.asarray(offset * (1, 0, 1) + (0, 0.1, 0))


def _make_sphere(center: Floats, radius: float) -> Ellipsoid:
    return center, (radius, radius, radius)


def _lerp_points(start: Floats, end: Floats, fraction: float) -> Floats:
    return start + (end - start) * fraction


def _build_leg(walker: Walker, leg: Leg) -> list[BodyPart]:
    body, outfit = walker.body, walker.outfit
    slack = outfit.trouser_slack if outfit.trouser_fraction > 0.5 else 0
    is_long = outfit.trouser_fraction == 1
    knee = _make_sphere(leg.knee, 0.35 * body.leg_girth + 0.42 * body.calf_girth + slack * 0.7)
    calf = _lerp_points(leg.knee, leg.ankle, 0.3) - (0.004, 0, 0)
    cuff = 0.021 + 1.1 * slack if is_long else 0.018
    thigh = [_make_sphere(leg.hip, body.leg_girth + slack / 3), knee]
    shank = [
        knee,
        _make_sphere(calf, body.calf_girth + (slack / 2 if is_long else 0)),
        _make_sphere(_lerp_points(leg.knee, leg.ankle, 0.93), cuff),
    ]
    shoe = [
        (leg.heel, (SOLE_RADIUS, SOLE_RADIUS, 0.021)),
        (leg.toe, (SOLE_RADIUS, 0.014, 0.024)),
        _make_sphere(leg.ankle, 0.021),
    ]
    anchor = (leg.knee + leg.ankle) * (1e-3, 0, 1e-3) - (0, 1, 0)
    return [
        BodyPart(Material.SHOE, (0.8, 0.2), anchor, shoe),
        BodyPart(Material.LEG, (0.5, 0.95), anchor, shank),
        BodyPart(Material.LEG, (0, 0.5), anchor, thigh),
    ]


def _build_arm(walker: Walker, arm: Arm) -> list[BodyPart]:
    girth, outfit = walker.body.arm_girth, walker.outfit
    slack = outfit.top_slack * 0.6
    sleeve = slack if outfit.sleeve_fraction > 0.5 else 0
    elbow = _make_sphere(arm.elbow, 0.86 * girth + sleeve)
    wrist = _make_sphere(arm.wrist, 0.56 * girth + sleeve)
    palm = _lerp_points(arm.wrist, arm.fingers, 0.55), (0.021, 0.022, 0.014)
    hand = [_make_sphere(arm.wrist, 0.013), palm, _make_sphere(arm.fingers, 0.013)]
    shoulder = _make_sphere(arm.shoulder, 1.1 * girth + slack)
    anchor = _make_anchor(_lerp_points(arm.shoulder, arm.wrist, 0.3))
    return [
        BodyPart(Material.SKIN, (0, 1), anchor, hand),
        BodyPart(Material.ARM, (0.45, 0.84), anchor, [elbow, wrist]),
        BodyPart(Material.ARM, (0.05, 0.45), anchor, [shoulder, elbow]),
    ]


def _build_trunk(walker: Walker, pose: Pose) -> list[BodyPart]:
    body, outfit, slack = walker.body, walker.outfit, walker.outfit.top_slack
    shoulders = pose.collar - (0.004, body.shoulder_slope + 0.008, 0)
    belly = pose.waist + stack_vectors(0.6 * (body.belly_depth - 0.055), 0, 0)
    hips = pose.pelvis + stack_vectors(-0.006, 0.012, 0)
    hip_radii = body.hip_depth + slack, 0.045, body.hip_width + slack
    chest_width = 0.5 * body.waist_width + 0.42 * body.shoulder_width
    torso: list[Ellipsoid] = [
        (pose.collar - (0.004, 0.004, 0), (0.034 + slack, 0.014, 0.038 + slack)),
        (shoulders, (0.74 * body.chest_depth + slack, 0.026, body.shoulder_width - 0.012 + slack)),
        (pose.chest, (body.chest_depth + slack, 0.06, chest_width + slack)),
        (belly, (body.belly_depth + 1.5 * slack, 0.06, body.waist_width + 1.5 * slack)),
        (hips, hip_radii),
    ]
    parts = [BodyPart(Material.TORSO, (0.04, 0.86), _get_axis_anchor(pose), torso)]
    if outfit.skirt_length:
        skirt = [(hips, hip_radii), *_build_hem(walker, pose, outfit.skirt_length)]
        parts.insert(0, BodyPart(Material.SKIRT, (0, 1), _get_axis_anchor(pose), skirt))
    if outfit.coat_length:
        tail = [(hips, hip_radii), *_build_hem(walker, pose, outfit.coat_length)]
        parts.insert(-1, BodyPart(Material.TORSO, (0.5, 0.8), _get_axis_anchor(pose), tail))
    return parts


def _build_hem(walker: Walker, pose: Pose, length: float) -> list[Ellipsoid]:
    """Return the ellipsoids of a garment that hangs from the hips and follows each thigh."""
    body, slack = walker.body, walker.outfit.top_slack
    left, right = (_lerp_points(leg.hip, leg.knee, length) for leg in pose.legs.values())
    middle = (left + right) / 2
    radii = 0.85 * body.hip_depth + slack, 0.012, body.hip_width + slack + 0.008 * length
    ends = [
        _lerp_points(middle, end, 0.8) * (1, 1, 0) + middle * (0, 0, 1) for end in (left, right)
    ]
    hips = pose.pelvis + stack_vectors(-0.006, 0.012, 0)
    top = hips, (body.hip_depth + slack, 0.02, radii[2] - 0.008)
    return [(ends[0], radii), (ends[1], radii), top, (middle, radii)]


def _build_head(walker: Walker, pose: Pose) -> list[BodyPart]:
    size, outfit = walker.body.head, walker.outfit
    hair = outfit.hair_volume
    skull = pose.head + stack_vectors(0, 0.24 * size, 0)
    jaw = pose.head + stack_vectors(0.24 * size, -0.46 * size, 0)
    nose_tip = pose.head + stack_vectors(0.8 * size, -0.16 * size, 0)
    nose = [_make_sphere(nose_tip - (0.006, -0.016, 0), 0.006), _make_sphere(nose_tip, 0.01)]
    neck = [_make_sphere(pose.head - (0.008, 0.03, 0), 0.027), (pose.collar, (0.029, 0.012, 0.03))]
    head: list[Ellipsoid] = [
        (skull, (0.85 * size + hair, 0.76 * size + hair, 0.69 * size + hair)),
        (jaw, (0.55 * size, 0.54 * size, 0.53 * size)),
    ]
    parts = [
        BodyPart(Material.SKIN, (0, 1), _get_axis_anchor(pose), neck),
        BodyPart(Material.SKIN, (0, 1), _get_axis_anchor(pose), nose),
        BodyPart(Material.HEAD, (0.38, 0.73), _get_axis_anchor(pose), head),
    ]
    if outfit.hair_length:
        ends = pose.head - (0.036 + 0.22 * outfit.hair_length, outfit.hair_length, 0)
        long_hair: list[Ellipsoid] = [
            (skull - (0.022, 0.006, 0), (0.56 * size + hair, 0.6 * size, 0.72 * size + hair)),
            (ends, (0.022, 0.025, 0.7 * size)),
        ]
        hair_anchor = _get_axis_anchor(pose) - (0.01, 0, 0)
        parts.append(BodyPart(Material.HAIR, (0, 1), hair_anchor, long_hair))
    return parts


def _build_bag(walker: Walker, pose: Pose) -> list[BodyPart]:
    body, outfit = walker.body, walker.outfit
    size, side = outfit.bag_size, outfit.bag_side
    if outfit.bag is Bag.NONE:
        return []
    if outfit.bag is Bag.BACKPACK:
        top: Floats = pose.chest + stack_vectors(-body.chest_depth - 0.024 * size, 0.02, 0)
        drop, radii = 0.15 * size, (0.05 * size, 0.04, 0.09 * size)
    elif outfit.bag is Bag.SHOULDER:
        top = pose.pelvis + stack_vectors(-0.035, 0.04, side * (body.hip_width + 0.014))
        drop, radii = 0.075 * size, (0.08 * size, 0.02, 0.028)
    else:
        top = pose.arms[side].fingers - (0, 0.022, 0)
        drop, radii = 0.11 * size, (0.075 * size, 0.016, 0.026)
    upper = 0.85 * radii[0], radii[1], 0.85 * radii[2]
    ellipsoids = [(top, upper), (top - (0, drop, 0), radii)]
    return [BodyPart(Material.BAG, (0.15, 0.85), _make_anchor(top * 0.5), ellipsoids)]
