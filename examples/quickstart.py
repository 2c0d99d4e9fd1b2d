"""Enroll a subject from one clip, identify them in another, and erase the template.

    gaitway serve &
    python examples/quickstart.py walk.mp4 door.mp4

The client finds a local server automatically. For a remote one, set GAITWAY_SERVER and
GAITWAY_API_KEY.
"""

import sys

from gaitway import Client, GaitwayError

GALLERY = "quickstart"


def main(reference_clip: str, probe_clip: str) -> None:
    with Client() as client:
        enrollment = client.enroll("alice", reference_clip, gallery=GALLERY)
        try:
            print(f"Enrolled alice from {enrollment.template.frames} frames.")
            for track in client.identify(probe_clip, gallery=GALLERY).tracks:
                if track.refusal:
                    print(f"Track {track.track_id} is unusable: {track.refusal.message}")
                elif track.match:
                    subject_id, score = track.match.subject_id, track.match.score
                    print(f"Track {track.track_id} is {subject_id}, with a score of {score:.2f}.")
                else:
                    print(f"Track {track.track_id} is unknown.")
        finally:
            client.delete_template(enrollment.template.template_id, gallery=GALLERY)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except GaitwayError as error:
        sys.exit(f"{error.reason}: {error}")
