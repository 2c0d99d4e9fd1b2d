"""A self-contained HTML report of the tracks, samples and occlusion in a clip."""

from gaitway_server.inspection.comparison import compare_tracks
from gaitway_server.inspection.inspector import Inspector
from gaitway_server.inspection.page import render_page

__all__ = ["Inspector", "compare_tracks", "render_page"]
