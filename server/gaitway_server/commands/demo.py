"""`gaitway demo`."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from gaitway import Client, GaitwayError, IdentifiedTrack
from gaitway.cli.output import format_enum_name, print_table
from gaitway.cli.terminal import (
    ExitCode,
    exit_on_errors,
    exit_with_error,
    print_message,
    show_spinner,
)
from gaitway_models.errors import UserError
from gaitway_models.synthetic import Obstacle, Person, Scene, Shot, Walker, write_video
from gaitway_server.subprocess_server import run_server_subprocess

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

_SUBJECT_SEEDS = {"alice": 24, "bob": 46, "carol": 13}
_NON_MATED_SEED = 41
_UNKNOWN = "unknown"
_HEADINGS = "Clip", "Shows", "Result", "Occlusion", "Nearest", "Score", "Gait"
_NEXT_STEPS = """
Next, with clips of your own:
  gaitway serve                             start a server, and in another terminal:
  gaitway enroll alice walk.mp4             enroll a subject
  gaitway identify door.mp4                 identify the people in a clip
  gaitway inspect door.mp4 --out door.html  check the tracks and the camera placement"""


@dataclass(frozen=True)
class _Clip:
    """A synthetic clip. `scene_seed` varies the gait sequence and the background."""

    name: str
    walker_seed: int
    scene_seed: int
    description: str = ""
    expected_label: str = _UNKNOWN
    obstacles: tuple[Obstacle, ...] = ()

    def render_video(self, directory: Path) -> None:
        walker, shot = Walker.from_seed(self.walker_seed), Shot(seconds=2.4, seed=self.scene_seed)
        scene = Scene([Person(walker)], shot, width=400, obstacles=self.obstacles)
        write_video(scene, self.get_path(directory))

    def get_path(self, directory: Path) -> Path:
        return directory / f"{self.name}.mp4"


_REFERENCES = [_Clip(name, seed, scene_seed=0) for name, seed in _SUBJECT_SEEDS.items()]
_PROBES = [
    _Clip("clear", _SUBJECT_SEEDS["alice"], 1, "alice", "alice"),
    _Clip("crate", _SUBJECT_SEEDS["bob"], 2, "bob behind a crate", "bob", (Obstacle.create_box(),)),
    _Clip("stranger", _NON_MATED_SEED, 3, "a stranger"),
]


@app.command()
def demo(
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the clips here, to try commands on.")
    ] = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the shipped bundle.")
    ] = None,
) -> None:
    """Enroll three synthetic walkers on a temporary server, and identify new clips of them."""
    print_message(
        "The people in this demo are synthetic: it shows how Gaitway works, not how accurately."
    )
    print_message(
        "The first run fetches a person detector and a segmenter (200 MB), so it is slower."
    )
    with (
        exit_on_errors(UserError, GaitwayError, OSError),
        TemporaryDirectory() as temporary_directory,
    ):
        clip_directory = keep or Path(temporary_directory)
        clip_directory.mkdir(parents=True, exist_ok=True)
        if existing := [
            clip.name for clip in _REFERENCES + _PROBES if clip.get_path(clip_directory).exists()
        ]:
            exit_with_error(
                f"{clip_directory} already contains {existing[0]}.mp4. Choose another --keep DIR."
            )
        misidentified = _identify_clips(
            clip_directory,
            Path(temporary_directory, "data"),
            ("--bundle", bundle) if bundle else (),
        )
    if keep:
        print_message(f"The clips are in {keep}")
    if misidentified:
        exit_with_error(
            f"These clips did not get the right answer: {', '.join(misidentified)}.",
            ExitCode.FAILED,
        )
    for line in ("All three answers are right.", *_NEXT_STEPS.splitlines()):
        print_message(line)


def _identify_clips(clip_directory: Path, data_dir: Path, options: tuple[object, ...]) -> list[str]:
    """Enroll the references, identify the probes, and return the misidentified probes' names."""
    with ExitStack() as stack:
        with (
            show_spinner("Rendering the walkers and starting a server"),
            ThreadPoolExecutor(1) as executor,
        ):
            renders = executor.map(
                lambda clip: clip.render_video(clip_directory), _REFERENCES + _PROBES
            )
            server = stack.enter_context(
                run_server_subprocess(data_dir, "--warm-workers", 1, *options)
            )
            list(renders)
        client = stack.enter_context(Client(server.address, api_key=server.api_key))
        print_message("")
        for clip in _REFERENCES:
            start_time = time.perf_counter()
            frame_count = client.enroll(clip.name, clip.get_path(clip_directory)).template.frames
            seconds = time.perf_counter() - start_time
            print_message(
                f"Enrolled {clip.name} from {frame_count} frames of video, in {seconds:.1f} s"
            )
        with show_spinner("Identifying new clips"):
            tracks_by_clip = {
                clip: client.identify(clip.get_path(clip_directory)).tracks for clip in _PROBES
            }
    print_message("")
    print_table(
        _HEADINGS, [_format_row(clip, t) for clip, tracks in tracks_by_clip.items() for t in tracks]
    )
    decisions = (track.decision for tracks in tracks_by_clip.values() for track in tracks)
    if threshold := next((decision.threshold for decision in decisions if decision), None):
        print_message(f"A match needs a score of {threshold:.1f}, and gait has to agree.")
    print_message("")
    return [
        clip.name
        for clip, tracks in tracks_by_clip.items()
        if {_get_label(track) for track in tracks if not track.refusal} != {clip.expected_label}
    ]


def _get_label(track: IdentifiedTrack) -> str:
    if track.refusal:
        return f"unusable: {format_enum_name(track.refusal.reason)}"
    return track.match.subject_id if track.match else _UNKNOWN


def _format_row(clip: _Clip, track: IdentifiedTrack) -> list[object]:
    row: list[object] = [f"{clip.name}.mp4", clip.description, _get_label(track)]
    if not (track.candidates and track.occlusion):
        return row
    top_candidate = track.candidates[0]
    scores = f"{top_candidate.score:.1f}", f"{top_candidate.gait_score:.1f}"
    return [*row, f"{track.occlusion.hidden:.0%}", top_candidate.subject_id, *scores]
