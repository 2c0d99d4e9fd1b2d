"""Watch the directory in which a door camera saves its clips, and print who appears in each.

    gaitway enroll --from staff/ --gallery staff
    python examples/door_camera.py /srv/door --gallery staff

A match needs human review, so do not open a door on it alone.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from gaitway import Client, DeadlineError, GaitwayError, MediaError, Reason, UnavailableError

VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".ts", ".webm"}
MIN_CLIP_AGE_SECONDS = 3  # A clip with a more recent modification time may be incomplete.

type Clip = tuple[float, Path]


def list_complete_clips(directory: Path) -> set[Clip]:
    """Return each complete clip with its mtime, so that a reused file name is a new clip."""
    clips = set()
    for path in directory.rglob("*"):
        if path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith("."):
            with suppress(FileNotFoundError):  # Cameras delete their old clips.
                if time.time() - (mtime := path.stat().st_mtime) >= MIN_CLIP_AGE_SECONDS:
                    clips.add((mtime, path))
    return clips


def identify_visitors(client: Client, clip: Path, gallery: str) -> Iterator[str]:
    """Yield a description of each track's result."""
    try:
        tracks = client.identify(clip, gallery=gallery, top_k=1).tracks
    except (MediaError, DeadlineError) as error:
        yield "nobody" if error.reason is Reason.NO_PERSON else f"unusable clip ({error.reason})"
        return
    for track in tracks:
        if track.refusal:
            yield f"someone who could not be checked ({track.refusal.reason})"
        else:
            yield track.match.subject_id if track.match else "someone unknown"


def watch_directory(client: Client, directory: Path, gallery: str, once: bool) -> None:
    """Poll `directory` every second, and identify each new clip."""
    processed_clips: set[Clip] = set()
    while True:
        current_clips = list_complete_clips(directory)
        processed_clips &= current_clips
        try:
            for mtime, path in sorted(current_clips - processed_clips):
                if path.is_file():
                    timestamp = f"{datetime.fromtimestamp(mtime):%Y-%m-%d %H:%M:%S}"
                    results = ", ".join(identify_visitors(client, path, gallery))
                    print(f"{timestamp}  {path.name!r}: {results}", flush=True)
                processed_clips.add((mtime, path))
        except UnavailableError as error:
            if once:
                raise
            print(f"Waiting for the server. {error}", file=sys.stderr)
        if once:
            return
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Identify the people in a door camera's clips.")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--gallery", default="default")
    parser.add_argument("--once", action="store_true", help="exit after the existing clips")
    arguments = parser.parse_args()
    if not arguments.directory.is_dir():
        parser.error(f"{arguments.directory} is not a directory")
    try:
        with Client() as client, suppress(KeyboardInterrupt):
            watch_directory(client, arguments.directory, arguments.gallery, arguments.once)
    except GaitwayError as error:
        sys.exit(f"{error.reason}: {error}")


if __name__ == "__main__":
    main()
