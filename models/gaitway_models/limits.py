"""Limits on the media in one call."""

from pydantic import BaseModel, ConfigDict, Field

from gaitway_models.errors import AcquisitionError, Reason


class MediaLimits(BaseModel):
    """Limits on one clip, set of frames or set of silhouettes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_seconds: float = Field(default=600, gt=0, description="Maximum clip duration, in seconds.")
    max_frames: int = Field(default=72_000, gt=0, description="Maximum source frame count.")
    max_pixels: int = Field(default=8192 * 4320, gt=0, description="Maximum pixels in one frame.")
    max_tracks: int = Field(default=200, gt=0, description="Maximum tracks in one clip.")

    def check_length(self, frame_count: int, seconds: float) -> None:
        """Raise `MEDIA_TOO_LARGE` if `frame_count` or the duration `seconds` exceeds its limit."""
        if seconds > self.max_seconds:
            limit = f"{self.max_seconds:g} seconds"
        elif frame_count > self.max_frames:
            limit = f"{self.max_frames:,} frames"
        else:
            return
        raise AcquisitionError(
            Reason.MEDIA_TOO_LARGE,
            f"The media is longer than the limit of {limit}. Send only the part with the walk.",
        )

    def check_frame_size(self, width: int, height: int) -> None:
        """Raise `MEDIA_TOO_LARGE` if a frame of this size exceeds `max_pixels`."""
        if width * height > self.max_pixels:
            raise AcquisitionError(
                Reason.MEDIA_TOO_LARGE,
                f"A frame of {width} x {height} is over the limit of {self.max_pixels:,} pixels. "
                "Scale the media down.",
            )
