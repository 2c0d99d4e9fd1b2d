"""Assembly of a call's media from its parts, with the limits checked on each part."""

import asyncio

from gaitway.v1.media_pb2 import Media
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media import VideoOverrides
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND, assign_uniform_times
from gaitway_server.errors import make_argument_error
from gaitway_server.settings import Settings
from gaitway_server.uploads.spool import Spool

VIDEO_MEDIA_TYPES = ("video", "silhouette_video")


class Upload:
    """Spooled media: a video's bytes, or serialized Media messages of frames or silhouettes.

    Attributes:
        media_type: The field of the `form` oneof that the parts set; empty until one does.
        part_sizes: The size in bytes of each spooled Media message.
    """

    def __init__(self, settings: Settings) -> None:
        self.spool = Spool(settings.data_dir)
        self.media_type = ""
        self.fps: float = FRAMES_PER_SECOND
        self.overrides = VideoOverrides()
        self.frame_count = 0
        self.part_sizes: list[int] = []
        self._settings = settings

    async def add_part(self, part: Media) -> None:
        """Validate `part` and append it to the spool."""
        self._check_size(part.total_bytes)
        if part.HasField("video_overrides"):
            self._set_overrides(part)
        media_type = part.WhichOneof("form")
        if media_type is None:
            return
        if self.media_type and (media_type != self.media_type or media_type == "template"):
            raise make_argument_error(
                f"The stream began with {self.media_type} and continued with {media_type}. "
                "Send every part in one form, and a template in one part."
            )
        is_sequence = media_type in ("frames", "silhouettes")
        data = (
            self._serialize_sequence(part, media_type) if is_sequence else getattr(part, media_type)
        )
        self.media_type = media_type
        self._check_size(self.spool.size + len(data))
        if self.spool.fits_in_memory(len(data)):
            self.spool.append(data)
        else:
            await asyncio.to_thread(self.spool.append, data)

    def check_complete(self) -> None:
        """Raise if the finished upload is empty, or has video overrides but is not a video."""
        if not self.spool.size:
            raise AcquisitionError(
                Reason.EMPTY_MEDIA,
                "The media is empty. Send a video, the frames or the silhouettes of a walk.",
            )
        if self.media_type not in VIDEO_MEDIA_TYPES and self.overrides != VideoOverrides():
            raise make_argument_error(
                f"`video_overrides` applies to a video only, not to `{self.media_type}`."
            )

    def close(self) -> None:
        self.spool.close()

    def _set_overrides(self, part: Media) -> None:
        values = {field.name: value for field, value in part.video_overrides.ListFields()}
        overrides = VideoOverrides(**values)
        if self.spool.size and overrides != self.overrides:
            raise make_argument_error(
                "`video_overrides` changed during the stream. Set it on the first part."
            )
        self.overrides = overrides

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_bytes:
            raise AcquisitionError(
                Reason.MEDIA_TOO_LARGE,
                f"The media is over the limit of {self._settings.max_bytes:,} bytes. "
                "Send only the part with the walk, or compress it.",
            )

    def _serialize_sequence(self, part: Media, media_type: str) -> bytes:
        sequence = getattr(part, media_type)
        are_masks = media_type == "silhouettes"
        if not self.media_type and sequence.HasField("fps"):
            error_reason = Reason.INVALID_SILHOUETTES if are_masks else Reason.INVALID_FRAMES
            assign_uniform_times((), sequence.fps, error_reason)  # raises for an invalid fps
            self.fps = sequence.fps
        if not (frame_count := len(sequence.masks if are_masks else sequence.images)):
            return b""
        self.frame_count += frame_count
        self._settings.check_length(self.frame_count, (self.frame_count - 1) / self.fps)
        data = part.SerializeToString()
        self.part_sizes.append(len(data))
        return data
