"""Checks that a sequence is identified as the same subject in every media format.

Four synthetic walkers are enrolled from plain MP4. A second sequence of one of them is then sent to
Identify, through the SDK, in each video, frame directory and mask format.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.support.common import serve_bundle
from gaitway import Client, GaitwayError, Silhouettes
from gaitway.cli.output import print_table
from gaitway.cli.terminal import print_message
from testing.clips import (
    ALICE,
    BOB,
    CAROL,
    DAVE,
    create_walk_scene,
    render_walk_masks,
    render_walk_video,
)
from testing.mask_formats import MASK_ARRAY_FORMATS, MASK_IMAGE_FORMATS
from testing.video_formats import FRAME_FORMATS, VIDEO_FORMATS

WALKER_SEEDS = {"alice": ALICE, "bob": BOB, "carol": CAROL, "dave": DAVE}
MATED_SUBJECT_ID = "alice"
_PROBE_SHOT_SEED = 1
FORMATS_BY_MEDIA_TYPE = {
    "video": VIDEO_FORMATS,
    "frames": FRAME_FORMATS,
    "mask arrays": MASK_ARRAY_FORMATS,
    "mask images": MASK_IMAGE_FORMATS,
}
QUICK_FORMATS = {
    "rotation flag 90",
    "variable frame rate",
    "interlaced H.264",
    "7 fps",
    "timestamps in bursts",
    "clock jumps forward",
    "mixed extensions",
    "boolean",
    "inverted",
    "palette PNG",
}


def enroll_walkers(client: Client, gallery: str) -> None:
    for name, seed in WALKER_SEEDS.items():
        client.enroll(name, render_walk_video(seed), gallery=gallery)


def identify_format(
    client: Client, gallery: str, media_type: str, name: str
) -> tuple[str, float | None]:
    """Return the usable tracks' decisions (or else the refusal reasons), and the top score."""
    convert = FORMATS_BY_MEDIA_TYPE[media_type][name]
    with TemporaryDirectory() as directory:
        if media_type.startswith("mask"):
            media = Silhouettes(
                convert(render_walk_masks(WALKER_SEEDS[MATED_SUBJECT_ID], _PROBE_SHOT_SEED))
            )
        else:
            media = convert(
                create_walk_scene(WALKER_SEEDS[MATED_SUBJECT_ID], _PROBE_SHOT_SEED), Path(directory)
            )
        try:
            tracks = client.identify(media, gallery=gallery).tracks
        except GaitwayError as error:
            return error.reason.name, None
    usable = [track for track in tracks if not track.refusal]
    decisions = [track.match.subject_id if track.match else "unknown" for track in usable]
    top_score = max((track.candidates[0].score for track in usable), default=None)
    return ", ".join(decisions or [track.refusal.reason.name for track in tracks]), top_score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle", type=Path, help="bundle directory (default: the built-in one)")
    parser.add_argument("--quick", action="store_true", help="a few formats of each media type")
    options = parser.parse_args()
    with serve_bundle(options.bundle) as client:
        enroll_walkers(client, "formats")
        rows = [
            (media_type, name, *identify_format(client, "formats", media_type, name))
            for media_type, formats in FORMATS_BY_MEDIA_TYPE.items()
            for name in formats
            if name in QUICK_FORMATS or not options.quick
        ]
    print_table(("Media type", "Format", "Decision", "Score"), rows)
    correct_count = sum(decision == MATED_SUBJECT_ID for _, _, decision, _ in rows)
    print_message(
        f"{correct_count} of {len(rows)} formats matched the mated subject (synthetic walkers)"
    )
    sys.exit(correct_count < len(rows))


if __name__ == "__main__":
    main()
