"""Small synthetic videos, masks and samples, cached for the test run.

`walker_seed` selects the subject. `shot_seed` selects the sequence: its gait variation, background
and sensor noise.
"""

import io
from functools import cache

import av

from gaitway_models.synthetic import (
    Obstacle,
    Person,
    Scene,
    Shot,
    Walker,
    render_masks,
    render_sample,
    write_video,
)

# Seeds of four walkers who differ clearly in body shape, gait and clothes.
ALICE, BOB, CAROL, DAVE = 24, 46, 13, 41


def create_walk_scene(
    walker_seed=ALICE, shot_seed=0, *, seconds=2.0, heading=90, outfit=None, **options
):
    """Return a scene of one walker, in side view by default. `options` go to `Scene`."""
    shot = Shot(heading=heading, seconds=seconds, seed=shot_seed)
    return Scene((Person(Walker.from_seed(walker_seed, outfit)),), shot, **options)


def create_crossing_scene(near_seed=ALICE, far_seed=BOB, shot_seed=0):
    """Return a scene of two walkers who cross at mid-shot. The near one starts on the right."""
    near = Person(Walker.from_seed(near_seed))
    far = Person(Walker.from_seed(far_seed), heading_offset=180, behind=1)
    return Scene((near, far), Shot(seconds=3.2, seed=shot_seed), width=400)


@cache
def encode_scene(scene):
    """Encode `scene` as MP4 bytes. It must be hashable, so its sequences must be tuples."""
    file = io.BytesIO()
    write_video(scene, file)
    return file.getvalue()


def render_walk_video(walker_seed=ALICE, shot_seed=0, **options):
    return encode_scene(create_walk_scene(walker_seed, shot_seed, **options))


def render_wall_video(walker_seed=ALICE, shot_seed=0):
    """Return a video in which a wall occludes the legs below about the knee."""
    return render_walk_video(walker_seed, shot_seed, obstacles=(Obstacle.create_low_wall(),))


def render_crossing_video(near_seed=ALICE, far_seed=BOB, shot_seed=0):
    return encode_scene(create_crossing_scene(near_seed, far_seed, shot_seed))


def render_standing_video(walker_seed=ALICE):
    return encode_scene(
        Scene((Person(Walker.from_seed(walker_seed), standing=True),), Shot(heading=20))
    )


def repeat_clip(clip, repeat_count):
    """Concatenate `repeat_count` copies of the MP4 bytes `clip`, without re-encoding."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as output:
        for repeat_index in range(repeat_count):
            with av.open(io.BytesIO(clip)) as source:
                stream = source.streams.video[0]
                if not repeat_index:
                    output_stream = output.add_stream_from_template(stream)
                for packet in source.demux(stream):
                    if packet.dts is not None:
                        packet.dts += repeat_index * stream.duration
                        packet.pts += repeat_index * stream.duration
                        packet.stream = output_stream
                        output.mux(packet)
    return file.getvalue()


def render_empty_video():
    return encode_scene(Scene((), Shot(seconds=1)))


@cache
def render_walk_masks(walker_seed=ALICE, shot_seed=0, **options):
    """Return read-only, uncropped masks at 25 fps, [T, 120, 256]."""
    masks = render_masks(
        create_walk_scene(
            walker_seed, shot_seed, width=256, height=120, body_fraction=0.8, **options
        )
    )
    masks.flags.writeable = False
    return masks


@cache
def render_walk_sample(
    walker_seed=ALICE, shot_seed=0, *, color=False, outfit=None, heading=90, seconds=2.0
):
    """Return an aligned sample that tests share: copy its arrays before modifying them."""
    shot = Shot(heading=heading, seconds=seconds, seed=shot_seed)
    return render_sample(Walker.from_seed(walker_seed, outfit), shot, color)
