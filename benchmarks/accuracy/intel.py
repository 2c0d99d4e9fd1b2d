"""Tests walk detection on Intel's clip, in which six people enter, stand and leave in turn.

The full clip should give one usable track per person, and each excerpt in which a person only
stands should give STANDING_STILL. The frame ranges were labeled by a model.
"""

from benchmarks.support.common import (
    add_data_directory_option,
    create_benchmark_parser,
    serve_bundle,
    write_json,
)
from benchmarks.support.excerpts import extract_excerpts
from gaitway import Client, GaitwayError, Media
from gaitway.cli.terminal import print_message

VIDEO_NAME = "one-by-one-person-detection.mp4"
STANDING_FRAMES = [
    range(100, 160),
    range(280, 400),
    range(550, 650),
    range(790, 840),
    range(980, 1140),
    range(1275, 1325),
]
_FIRST_VISIT_FRAMES = range(210)


def list_outcomes(client: Client, clip: Media) -> list[str]:
    """Return "usable" or the refusal reason for each track of `clip`."""
    try:
        tracks = client.embed(clip).tracks
    except GaitwayError as error:
        return [error.reason.name]
    return [track.refusal.reason.name if track.refusal else "usable" for track in tracks]


def main() -> None:
    parser = create_benchmark_parser(__doc__)
    add_data_directory_option(parser, "intel")
    options = parser.parse_args()
    video = options.data / VIDEO_NAME
    frame_ranges = STANDING_FRAMES[:1] if options.quick else STANDING_FRAMES
    clips = extract_excerpts(
        video, {frames: (frames, None) for frames in [_FIRST_VISIT_FRAMES, *frame_ranges]}
    )
    with serve_bundle(options.bundle) as client:
        walking = list_outcomes(client, clips[_FIRST_VISIT_FRAMES] if options.quick else video)
        standing = [", ".join(list_outcomes(client, clips[frames])) for frames in frame_ranges]
    print_message(f"{len(frame_ranges)} people walking: {', '.join(walking)}")
    print_message(f"Standing excerpts: {'; '.join(standing)}")
    write_json({"intel": {"walking": walking, "standing": standing}}, options.json)


if __name__ == "__main__":
    main()
