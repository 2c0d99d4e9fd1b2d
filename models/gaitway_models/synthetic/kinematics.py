"""Forward kinematics: computes a walker's joint positions over time.

Body coordinates are (forward, up, left) in fractions of body height, with the origin on the ground
below the pelvis. A gait cycle starts at the left heel strike.
"""

from dataclasses import dataclass

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.synthetic.walker import Body, Gait

LEFT, RIGHT = 1, -1
ANKLE_HEIGHT = 0.042
SOLE_RADIUS = 0.016

_CYCLE_STEPS = 100
_PHASES = np.arange(_CYCLE_STEPS) / _CYCLE_STEPS


def _upsample_cycle(*degrees: float) -> Floats:
    return np.fft.irfft(np.fft.rfft(degrees)[:-1], _CYCLE_STEPS) * _CYCLE_STEPS / len(degrees)


# Typical adult angles at intervals of 5% of a gait cycle: thigh inclination, knee flexion, and
# sole pitch relative to the ground (positive with the toes up).
_THIGH_DEGREES = _upsample_cycle(
    13, 13, 11, 7, 2, -2, -7, -10, -13, -16, -17, -16, -11, -3, 5, 11, 15, 16, 15, 14
)
_KNEE_DEGREES = _upsample_cycle(
    4, 12, 20, 21, 19, 15, 11, 8, 8, 9, 14, 24, 39, 55, 64, 63, 53, 37, 17, 4
)
_SOLE_DEGREES = _upsample_cycle(
    20, 9, 1, 0, 0, 0, -1, -2, -5, -10, -18, -35, -57, -66, -55, -38, -20, -3, 12, 21
)
_SWING_WEIGHT = np.interp(_PHASES, (0, 0.4, 0.6, 0.95, 1), (0, 0, 1, 1, 0))
_HEEL_RISE_WEIGHT = np.interp(_PHASES, (0.18, 0.4, 0.6), (0, 1, 0))
_STANCE_WEIGHT = np.interp(_PHASES, (0, 0.08, 0.5, 0.58), (0, 1, 1, 0))


@dataclass(frozen=True)
class Leg:
    hip: Floats
    knee: Floats
    ankle: Floats
    heel: Floats
    toe: Floats


@dataclass(frozen=True)
class Arm:
    shoulder: Floats
    elbow: Floats
    wrist: Floats
    fingers: Floats


@dataclass(frozen=True)
class Pose:
    """Joint positions, each [T, 3], and the distance walked, [T]. Limb keys are LEFT and RIGHT."""

    distance: Floats
    pelvis: Floats
    waist: Floats
    chest: Floats
    collar: Floats
    head: Floats
    legs: dict[int, Leg]
    arms: dict[int, Arm]


def compute_walking_pose(body: Body, gait: Gait, cycles: Floats) -> Pose:
    """Return the pose at each of `cycles` [T], the elapsed number of gait cycles.

    Joint angles drive the legs. The pelvis is positioned to keep the stance foot stationary.
    """
    thigh_offset = _compute_thigh_offset(body, gait)
    height, displacement = _compute_pelvis_path(body, gait, thigh_offset)
    cycle_count, phase = np.divmod(cycles, 1)
    distance = np.interp(phase, np.linspace(0, 1, _CYCLE_STEPS + 1), displacement)
    distance += cycle_count * displacement[-1]
    angle = 2 * np.pi * cycles
    sway = gait.sway * np.sin(angle - 0.3)
    pelvis = stack_vectors(0, _interpolate_cycle(height, cycles), sway)
    legs = {
        side: _pose_walking_leg(body, gait, thigh_offset, side, pelvis, cycles)
        for side in (LEFT, RIGHT)
    }
    return _pose_upper_body(body, gait, distance, pelvis, legs, angle)


def compute_standing_pose(body: Body, gait: Gait, cycles: Floats) -> Pose:
    """Return a stationary pose with a small lateral sway, at each of `cycles` [T]."""
    zeros = np.zeros_like(cycles)
    pelvis = stack_vectors(0, body.thigh + body.shank + ANKLE_HEIGHT, 0.004 * np.sin(cycles))
    legs = {
        side: _pose_leg(body, gait, side, pelvis, zeros + 2 * side, zeros + 2, zeros)
        for side in (LEFT, RIGHT)
    }
    return _pose_upper_body(body, gait, zeros, pelvis, legs, zeros + np.pi / 2)


def stack_vectors(forward: Floats | float, up: Floats | float, left: Floats | float) -> Floats:
    """Broadcast the three components and stack them as [..., 3]."""
    result = np.empty((*np.broadcast(forward, up, left).shape, 3))
    result[..., 0], result[..., 1], result[..., 2] = forward, up, left
    return result


def _interpolate_cycle(curve: Floats, cycles: Floats) -> Floats:
    closed_curve = np.append(curve, curve[0])
    return np.asarray(np.interp(cycles % 1 * _CYCLE_STEPS, range(_CYCLE_STEPS + 1), closed_curve))


def _compute_thigh_offset(body: Body, gait: Gait) -> float:
    """Return the thigh angle offset, in degrees, that grounds both feet during double support."""
    double_support = np.array([0.03, 0.53])
    leg = _pose_walking_leg(body, gait, 0, LEFT, np.zeros((2, 3)), double_support)
    front, back = leg.heel[0], leg.toe[1]
    return float(np.degrees(np.arctan2(back[1] - front[1], front[0] - back[0])))


def _compute_pelvis_path(body: Body, gait: Gait, thigh_offset: float) -> tuple[Floats, Floats]:
    """Return the pelvis height [steps] and forward displacement [steps + 1] over one cycle."""
    height, step = np.zeros(_CYCLE_STEPS), np.zeros(_CYCLE_STEPS)
    for side in (LEFT, RIGHT):
        leg = _pose_walking_leg(
            body, gait, thigh_offset, side, np.zeros((_CYCLE_STEPS, 3)), _PHASES
        )
        load = _interpolate_cycle(_STANCE_WEIGHT, _shift_cycles(side, _PHASES))
        on_heel = leg.heel[:, 1] < leg.toe[:, 1]
        heel_step, toe_step = (end[:, 0] - np.roll(end[:, 0], -1) for end in (leg.heel, leg.toe))
        height += load * (SOLE_RADIUS - np.minimum(leg.heel[:, 1], leg.toe[:, 1]))
        step += load * np.where(on_heel, heel_step, toe_step)
    return height, np.append(0, step.cumsum())


def _shift_cycles(side: int, cycles: Floats) -> Floats:
    return cycles if side == LEFT else cycles + 0.5


def _pose_walking_leg(
    body: Body, gait: Gait, thigh_offset: float, side: int, pelvis: Floats, cycles: Floats
) -> Leg:
    cycles = _shift_cycles(side, cycles)
    side_gain = 1 + side * gait.leg_asymmetry
    knee_scale = (
        gait.stance_flexion + (gait.swing_flexion * side_gain - gait.stance_flexion) * _SWING_WEIGHT
    )
    knee = np.maximum(_KNEE_DEGREES * knee_scale + gait.knee_offset, 0)
    thigh = _THIGH_DEGREES * gait.stride * side_gain + thigh_offset
    sole = _SOLE_DEGREES * np.where(_SOLE_DEGREES > 0, gait.heel_strike, gait.push_off)
    sole -= gait.bounce * _HEEL_RISE_WEIGHT
    angles = (
        _interpolate_cycle(thigh, cycles),
        _interpolate_cycle(knee, cycles + gait.knee_timing),
        _interpolate_cycle(sole, cycles),
    )
    return _pose_leg(body, gait, side, pelvis, *angles)


def _pose_leg(
    body: Body, gait: Gait, side: int, pelvis: Floats, thigh: Floats, bend: Floats, sole: Floats
) -> Leg:
    hip = pelvis + stack_vectors(0.0005 * thigh, 0, side * (body.hip_width - body.leg_girth))
    knee = hip + body.thigh * _rotate_down_vector(thigh)
    ankle = knee + body.shank * _rotate_down_vector(thigh - bend)
    ankle[:, 2] = side * gait.step_width
    knee[:, 2] = (hip[:, 2] + ankle[:, 2]) / 2 + side * gait.knee_splay
    sole_point = ankle + (ANKLE_HEIGHT - SOLE_RADIUS) * _rotate_down_vector(sole)
    foot = (body.foot - 2 * SOLE_RADIUS) * _rotate_down_vector(sole + 90, side * gait.toe_out)
    return Leg(hip, knee, ankle, sole_point - 0.16 * foot, sole_point + 0.84 * foot)


def _pose_upper_body(
    body: Body, gait: Gait, distance: Floats, pelvis: Floats, legs: dict[int, Leg], angle: Floats
) -> Pose:
    spine = 1 - (body.thigh + body.shank + ANKLE_HEIGHT) - body.neck - 2 * body.head + 0.012
    lean = gait.lean + 0.7 * np.sin(2 * angle)
    roll = -gait.roll * np.sin(angle)
    waist = pelvis - 0.32 * spine * _rotate_down_vector(-lean, roll)
    chest = waist - 0.36 * spine * _rotate_down_vector(-lean + gait.stoop / 3, roll)
    collar = chest - 0.32 * spine * _rotate_down_vector(-lean - gait.stoop, roll)
    head = collar + stack_vectors(
        gait.head_forward + gait.stoop / 1500, body.neck + body.head - 0.012, 0
    )
    arms = {side: _pose_arm(body, gait, side, collar, angle) for side in (LEFT, RIGHT)}
    return Pose(distance, pelvis, waist, chest, collar, head, legs, arms)


def _pose_arm(body: Body, gait: Gait, side: int, collar: Floats, angle: Floats) -> Arm:
    angle = angle - 2 * np.pi * gait.arm_timing
    forward = -side * np.cos(angle)
    swing = gait.arm_swing * (1 + side * gait.arm_asymmetry)
    lateral_offset = side * (body.shoulder_width - body.arm_girth)
    twist_offset = np.radians(gait.twist) * forward * abs(lateral_offset)
    shoulder = collar + stack_vectors(
        twist_offset - 0.004, -body.shoulder_slope - 0.016, lateral_offset
    )
    shoulder_angle = gait.arm_bias + swing * forward
    bend = np.maximum(gait.elbow_bend - gait.elbow_swing * swing * side * np.cos(angle - 0.4), 3)
    abduction = gait.arm_abduction + 200 * max(0, body.waist_width - 0.085)
    elbow = shoulder + body.upper_arm * _rotate_down_vector(shoulder_angle, side * abduction)
    forearm = _rotate_down_vector(
        shoulder_angle + bend, side * (abduction - gait.forearm_inward * (1 + forward) / 2)
    )
    wrist = elbow + body.forearm * forearm
    return Arm(shoulder, elbow, wrist, wrist + 0.062 * forearm)


def _rotate_down_vector(forward: Floats, left: Floats | float = 0) -> Floats:
    """Return downward unit vectors rotated by `forward` and `left` degrees."""
    pitch, abduction = np.radians(forward), np.radians(left)
    return stack_vectors(
        np.sin(pitch) * np.cos(abduction), -np.cos(pitch) * np.cos(abduction), np.sin(abduction)
    )
