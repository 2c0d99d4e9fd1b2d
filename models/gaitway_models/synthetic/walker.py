"""A synthetic subject: body shape, gait parameters and outfit."""

from dataclasses import dataclass, replace
from typing import Self

from gaitway_models.synthetic.outfit import Outfit
from gaitway_models.synthetic.rng import RngStream, SeededRng


@dataclass(frozen=True)
class Body:
    """Lengths are fractions of `height` (meters). Widths, depths and girths are radii."""

    height: float
    thigh: float
    shank: float
    foot: float
    upper_arm: float
    forearm: float
    neck: float
    head: float
    shoulder_width: float
    shoulder_slope: float
    chest_depth: float
    waist_width: float
    belly_depth: float
    hip_width: float
    hip_depth: float
    leg_girth: float
    calf_girth: float
    arm_girth: float

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        rng = SeededRng(RngStream.BODY, seed)
        weight = rng.sample_clipped_normal(0, 1)
        weight *= 1.3 if weight > 0 else 0.7
        breadth = rng.sample_uniform(-1, 1)  # positive: wide shoulders and narrow hips
        leg_scale = rng.sample_clipped_normal(1, 0.035)
        arm_scale = rng.sample_clipped_normal(1, 0.04)
        return cls(
            height=rng.sample_clipped_normal(1.71 + 0.06 * breadth, 0.06),
            thigh=leg_scale * rng.sample_clipped_normal(0.238, 0.006),
            shank=leg_scale * rng.sample_clipped_normal(0.236, 0.006),
            foot=rng.sample_clipped_normal(0.136, 0.007),
            upper_arm=arm_scale * rng.sample_clipped_normal(0.166, 0.005),
            forearm=arm_scale * rng.sample_clipped_normal(0.14, 0.005),
            neck=rng.sample_clipped_normal(0.03, 0.007),
            head=rng.sample_clipped_normal(0.067, 0.0035),
            shoulder_width=rng.sample_clipped_normal(
                0.119 + 0.009 * breadth + 0.004 * weight, 0.005
            ),
            shoulder_slope=rng.sample_clipped_normal(0.038, 0.007),
            chest_depth=rng.sample_clipped_normal(0.067 + 0.007 * weight, 0.005),
            waist_width=rng.sample_clipped_normal(0.082 + 0.004 * breadth + 0.01 * weight, 0.004),
            belly_depth=rng.sample_clipped_normal(0.061 + 0.011 * weight, 0.004),
            hip_width=rng.sample_clipped_normal(0.099 - 0.005 * breadth + 0.007 * weight, 0.004),
            hip_depth=rng.sample_clipped_normal(0.067 + 0.006 * weight, 0.004),
            leg_girth=rng.sample_clipped_normal(0.049 + 0.005 * weight, 0.0025),
            calf_girth=rng.sample_clipped_normal(0.033 + 0.003 * weight, 0.002),
            arm_girth=rng.sample_clipped_normal(0.026 + 0.0015 * breadth + 0.003 * weight, 0.0015),
        )


@dataclass(frozen=True)
class Gait:
    """Angles are in degrees, timings in cycles, and lengths in fractions of body height.

    `stride`, `swing_flexion`, `stance_flexion`, `heel_strike` and `push_off` are gains applied to
    the typical joint angle curves.
    """

    cycles_per_second: float
    stride: float
    swing_flexion: float
    stance_flexion: float
    knee_offset: float
    knee_timing: float
    heel_strike: float
    push_off: float
    bounce: float
    leg_asymmetry: float
    step_width: float
    knee_splay: float
    toe_out: float
    sway: float
    roll: float
    twist: float
    lean: float
    stoop: float
    head_forward: float
    arm_swing: float
    arm_asymmetry: float
    arm_bias: float
    arm_timing: float
    arm_abduction: float
    elbow_bend: float
    elbow_swing: float
    forearm_inward: float

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        rng = SeededRng(RngStream.GAIT, seed)
        vigor = rng.sample_clipped_normal(0, 1)
        return cls(
            cycles_per_second=rng.sample_clipped_normal(0.93 + 0.03 * vigor, 0.065),
            stride=rng.sample_clipped_normal(1.17 + 0.08 * vigor, 0.09),
            swing_flexion=rng.sample_clipped_normal(1 + 0.03 * vigor, 0.07),
            stance_flexion=rng.sample_clipped_normal(0.72, 0.24),
            knee_offset=rng.sample_clipped_normal(0.5, 2),
            knee_timing=rng.sample_clipped_normal(0, 0.01),
            heel_strike=rng.sample_clipped_normal(1.1, 0.25),
            push_off=rng.sample_clipped_normal(1, 0.11),
            bounce=rng.sample_uniform(0, 1) ** 2 * 12,
            leg_asymmetry=rng.sample_clipped_normal(0, 0.02),
            step_width=rng.sample_clipped_normal(0.036, 0.01),
            knee_splay=rng.sample_clipped_normal(0, 0.005),
            toe_out=rng.sample_clipped_normal(8, 6),
            sway=rng.sample_clipped_normal(0.012, 0.005),
            roll=rng.sample_clipped_normal(1.2, 1.1),
            twist=rng.sample_clipped_normal(5.5, 2.4),
            lean=rng.sample_clipped_normal(2, 2.8),
            stoop=rng.sample_clipped_normal(6, 6),
            head_forward=rng.sample_clipped_normal(0.016, 0.009),
            arm_swing=max(2.0, rng.sample_clipped_normal(15 + 3 * vigor, 6)),
            arm_asymmetry=rng.sample_clipped_normal(0, 0.22),
            arm_bias=rng.sample_clipped_normal(-5, 3.5),
            arm_timing=rng.sample_clipped_normal(0.01, 0.025),
            arm_abduction=rng.sample_clipped_normal(7, 2.5),
            elbow_bend=rng.sample_clipped_normal(19, 7),
            elbow_swing=rng.sample_uniform(0.2, 1),
            forearm_inward=rng.sample_clipped_normal(6, 7),
        )

    def sample_variation(self, rng: SeededRng) -> Self:
        """Return this gait with random within-subject variation, for one sequence."""
        speedup = rng.sample_clipped_normal(0, 0.02)
        cadence_gain = rng.sample_clipped_normal(1 + speedup, 0.012)
        return replace(
            self,
            cycles_per_second=self.cycles_per_second * cadence_gain,
            stride=self.stride * rng.sample_clipped_normal(1 + speedup, 0.012),
            swing_flexion=self.swing_flexion * rng.sample_clipped_normal(1, 0.015),
            step_width=rng.sample_clipped_normal(self.step_width, 0.002),
            lean=rng.sample_clipped_normal(self.lean, 0.6),
            head_forward=rng.sample_clipped_normal(self.head_forward, 0.003),
            arm_swing=self.arm_swing * rng.sample_clipped_normal(1 + 2 * speedup, 0.1),
            elbow_bend=rng.sample_clipped_normal(self.elbow_bend, 2),
        )


@dataclass(frozen=True)
class Walker:
    seed: int
    body: Body
    gait: Gait
    outfit: Outfit

    @classmethod
    def from_seed(cls, seed: int, outfit: int | None = None) -> Self:
        """Derive body and gait from `seed`, and the outfit from the seed `outfit` if it is set."""
        clothes = Outfit.from_seed(seed if outfit is None else outfit)
        return cls(seed, Body.from_seed(seed), Gait.from_seed(seed), clothes)
