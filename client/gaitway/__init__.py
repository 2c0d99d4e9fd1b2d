"""The Gaitway client, for recognition by gait and whole-body appearance.

    from gaitway import Client

    with Client("localhost:50051") as client:
        client.enroll("alice", "walk.mp4")
        for track in client.identify("door.mp4").tracks:
            print(track.match)

The names of `gaitway.sdk` are imported lazily, so `gaitway --help` does not load gRPC.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gaitway.sdk import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "__all__" or name[0].isupper():
            return getattr(import_module("gaitway.sdk"), name)
        raise AttributeError(f"module 'gaitway' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted([*globals(), *__getattr__("__all__")])
