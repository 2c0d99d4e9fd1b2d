"""Rendering of the HTML report."""

from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from gaitway.cli.output import format_enum_name
from gaitway.cli.terminal import escape_text
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.samples.track import Track
from gaitway_server.inspection import quality
from gaitway_server.inspection.body_parts import BODY_PARTS, find_occluded_intervals
from gaitway_server.inspection.comparison import Comparison
from gaitway_server.inspection.images import TrackImages, encode_data_url, render_track_images
from gaitway_server.inspection.inspector import InspectionResult


@dataclass(frozen=True)
class _Column:
    """The report's data for one clip. The dictionaries are keyed by track id."""

    result: InspectionResult
    checks: dict[int, list[quality.Check]]
    images: dict[int, TrackImages]


def render_page(
    results: list[InspectionResult], comparison: Comparison | None, bundle: Bundle
) -> str:
    """Return the HTML report for one clip, or for two side by side."""
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        collect_hints=quality.collect_hints,
        check_clip=quality.check_clip,
        encode_data_url=encode_data_url,
        find_occluded_intervals=find_occluded_intervals,
        printable=escape_text,
        serialize_boxes=_serialize_boxes,
        words=format_enum_name,
    )
    columns = [
        _Column(
            result,
            quality.check_tracks(result),
            {
                track_id: render_track_images(track)
                for track_id, track in result.usable_tracks.items()
            },
        )
        for result in results
    ]
    return environment.get_template("page.html").render(
        columns=columns,
        comparison=comparison,
        bundle=bundle,
        body_parts=BODY_PARTS,
        frames_per_second=FRAMES_PER_SECOND,
    )


def _serialize_boxes(track: Track) -> list[list[float]]:
    return [
        [round(box.seconds, 3), *map(round, (box.left, box.top, box.width, box.height))]
        for box in track.boxes
    ]
