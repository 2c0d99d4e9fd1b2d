"""Identifies KTH sequences with typical recorder faults, through the SDK. Requires `ffmpeg`.

Subjects 01 to 06 are enrolled from passes 1 and 2 of scene d1. Pass 3 of each is then converted for
every case. The first row, the unchanged clips, is the baseline for the others.
"""

import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.support.common import (
    add_data_directory_option,
    create_benchmark_parser,
    serve_bundle,
    write_json,
)
from gaitway import Client, GaitwayError, Media, Silhouettes
from gaitway.cli.output import print_table

SUBJECT_IDS = ("01", "02", "03", "04", "05", "06")
_H264 = "-c:v libx264 -preset veryfast -crf 18 -pix_fmt yuv420p"
_KEEP_TIMESTAMPS = f"-fps_mode passthrough -enc_time_base 1/90000 {_H264} -bf 0 -f mp4"
_RAW_10_FPS = f"-vf fps=10,setpts=N/25/TB -r 25 {_H264} -f h264"


@dataclass(frozen=True)
class Case:
    """A conversion of the probe clip, and its acceptable outcomes.

    Attributes:
        convert: Makes the probe from the unchanged clip.
        options: Keyword arguments for `Client.identify`.
        expected_message: A part of the refusal's message, if a refusal is a correct result.
        expects_match: False if any usable track is a correct result.
    """

    convert: Callable[[Path], Media]
    options: Mapping[str, Any] = field(default_factory=dict)
    expected_message: str | None = None
    expects_match: bool = True


def run_ffmpeg(clip: Path, arguments: str, output_path: Path) -> None:
    command = ["ffmpeg", "-nostdin", "-v", "error", "-i", str(clip), *arguments.split()]
    subprocess.run([*command, str(output_path)], check=True)


def transcode_clip(arguments: str, clip: Path) -> bytes:
    with TemporaryDirectory() as directory:
        run_ffmpeg(clip, arguments, output_path := Path(directory, "output"))
        return output_path.read_bytes()


def change_frame_size(seconds: float, clip: Path) -> bytes:
    """Return a raw H.264 stream that changes from 320 x 240 to 352 x 288 at `seconds`."""
    parts = f"-t {seconds} -vf scale=320:240", f"-ss {seconds} -vf scale=352:288,setsar=1"
    return b"".join(transcode_clip(f"{part} {_H264} -f h264", clip) for part in parts)


def archive_frames(archive_format: str, clip: Path) -> bytes:
    with TemporaryDirectory() as directory:
        (frames_directory := Path(directory, "frames")).mkdir()
        run_ffmpeg(clip, "-q:v 3", frames_directory / "%03d.jpg")
        path = shutil.make_archive(str(frames_directory), archive_format, frames_directory)
        return Path(path).read_bytes()


def threshold_clip(clip: Path) -> Silhouettes:
    """Return a video of crude masks: the pixels that are darker than the background."""
    arguments = f"-vf format=gray,lut=c0='if(lt(val,110),255,0)' {_H264} -f mp4"
    return Silhouettes(BytesIO(transcode_clip(arguments, clip)))


def create_case(arguments: str, expected_message: str | None = None, **options: float) -> Case:
    return Case(partial(transcode_clip, arguments), options, expected_message)


def create_timestamp_case(expression: str) -> Case:
    return create_case(f"-vf settb=1/90000,setpts='{expression}' {_KEEP_TIMESTAMPS}")


CASES = {
    "unchanged": Case(Path.read_bytes),
    "timestamps in bursts of 12": create_timestamp_case("(floor(N/12)*0.48+mod(N,12)*0.001)/TB"),
    "clock jumps 1 h at frame 70": create_timestamp_case("PTS+gte(N,70)*3600/TB"),
    "clock jumps 1 h at frame 35": create_timestamp_case("PTS+gte(N,35)*3600/TB"),
    "raw H.264 at 10 fps": create_case(_RAW_10_FPS, "25 fps was assumed"),
    "raw H.264 at 10 fps, fps=10": create_case(_RAW_10_FPS, fps=10),
    "raw MJPEG": create_case("-c:v mjpeg -q:v 3 -f mjpeg"),
    "multipart MJPEG": create_case("-c:v mjpeg -q:v 3 -f mpjpeg"),
    "frame size changes at 2.8 s": Case(partial(change_frame_size, 2.8)),
    "frame size changes at 1.0 s": Case(partial(change_frame_size, 1.0)),
    "zip of frames": Case(partial(archive_frames, "zip")),
    "tar of frames": Case(partial(archive_frames, "tar"), expected_message="Unpack it"),
    "masks as a video": Case(threshold_clip, expects_match=False),
    "half width, pixel_aspect_ratio=2": create_case(
        f"-vf scale=160:240,setsar=1 {_H264} -f mp4", pixel_aspect_ratio=2
    ),
    "sideways, rotation=270": create_case(f"-vf transpose=1 {_H264} -f mp4", rotation=270),
}


def identify_probe(
    client: Client, case: Case, clip: Path, subject_id: str
) -> tuple[str, float | None]:
    """Return the outcome, and the mated subject's score if the probe has a usable track."""

    def describe_refusal(reason: str, message: str) -> str:
        names_cause = case.expected_message is not None and case.expected_message in message
        return f"{reason} with cause" if names_cause else reason

    try:
        tracks = client.identify(case.convert(clip), top_k=len(SUBJECT_IDS), **case.options).tracks
    except GaitwayError as error:
        return describe_refusal(error.reason.name, str(error)), None
    refusals = [track.refusal for track in tracks if track.refusal]
    if len(refusals) == len(tracks):
        return describe_refusal(refusals[0].reason.name, refusals[0].message), None
    score = max(c.score for t in tracks for c in t.candidates if c.subject_id == subject_id)
    matched_ids = {track.match.subject_id for track in tracks if track.match}
    if matched_ids - {subject_id}:
        return "false match", score
    if not case.expects_match:
        return "usable", score
    return "match" if matched_ids else "unknown", score


def main() -> None:
    parser = create_benchmark_parser(__doc__)
    add_data_directory_option(parser, "kth")
    options = parser.parse_args()
    if not shutil.which("ffmpeg"):
        parser.error("ffmpeg is not on PATH. Install it, for example with apt install ffmpeg.")
    probe_ids = SUBJECT_IDS[:1] if options.quick else SUBJECT_IDS
    results: dict[str, dict[str, Any]] = {}
    with serve_bundle(options.bundle) as client:
        for subject_id in SUBJECT_IDS:
            for name in ("pass-1.mp4", "pass-2.mp4"):
                client.enroll(subject_id, options.data / subject_id / "d1" / name)
        for name, case in CASES.items():
            probes = {
                subject_id: identify_probe(
                    client, case, options.data / subject_id / "d1/pass-3.mp4", subject_id
                )
                for subject_id in probe_ids
            }
            scores = [score for _, score in probes.values() if score is not None]
            counts = Counter(outcome for outcome, _ in probes.values())
            results[name] = {
                "outcomes": ", ".join(f"{n} {outcome}" for outcome, n in counts.most_common()),
                "mean_mated_score": fmean(scores) if scores else None,
                "probes": probes,
            }
    rows = [(name, row["outcomes"], row["mean_mated_score"]) for name, row in results.items()]
    print_table(("Case", "Outcomes", "Mean mated score"), rows)
    write_json(results, options.json)


if __name__ == "__main__":
    main()
