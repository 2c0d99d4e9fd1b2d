"""The frozen dataclasses that calls return. Timestamps are aware datetimes in UTC."""

from dataclasses import dataclass, field
from datetime import datetime

from gaitway.sdk.enums import DecisionLimit, EnrollWarningKind, OcclusionKind, Operation, Reason


class Template(bytes):
    """An opaque template from `embed`, which `verify` and `identify` accept as media.

    Store it as bytes, and restore it with `Template(stored)`. It is biometric data.
    """

    def __repr__(self) -> str:
        return f"<Template of {len(self)} bytes>"

    __str__ = __repr__


@dataclass(frozen=True)
class Box:
    """A person's bounding box at one timestamp, in pixels of the displayed frame."""

    seconds: float
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Refusal:
    """A track's failure to acquire, with what to do. This is never a non-match decision."""

    reason: Reason
    message: str


@dataclass(frozen=True)
class Occlusion:
    """The occluded region of the body, and its occluded fraction `hidden`, from 0 to 1."""

    kind: OcclusionKind
    hidden: float


@dataclass(frozen=True)
class Track:
    """One person tracked through a clip. The same media always gives the same track ids."""

    track_id: int
    start_seconds: float
    end_seconds: float
    boxes: tuple[Box, ...] = field(repr=False)
    refusal: Refusal | None
    occlusion: Occlusion | None
    frames: int
    """The number of frames, at 25 fps, from which the template was computed."""


@dataclass(frozen=True)
class Candidate:
    """A subject's similarity scores for a probe. Higher is more similar; not probabilities."""

    subject_id: str
    score: float
    gait_score: float
    rgb_score: float | None
    """The appearance score; None if the probe or the reference has no color."""
    template_id: str


@dataclass(frozen=True)
class Decision:
    """A match decision. A match needs a score at the threshold, and support from gait."""

    is_match: bool
    threshold: float | None
    error_rate: float
    calibrated: bool
    beyond_calibration: bool
    """Whether the error rate is below the lowest that the calibration could measure."""
    note: str
    limited_by: DecisionLimit
    """The condition that prevented a match; NONE for a match."""


@dataclass(frozen=True)
class IdentifiedTrack(Track):
    """A track with its search result. With no `match` and no `refusal`, the person is unknown."""

    candidates: tuple[Candidate, ...]
    match: Candidate | None
    """The first candidate, if the decision is a match."""
    decision: Decision | None


@dataclass(frozen=True)
class EmbeddedTrack(Track):
    """A track with its template, which is None if the track has a `refusal`."""

    template: Template | None


@dataclass(frozen=True)
class Identification:
    """Every track of a clip, usable or not, in order of appearance."""

    tracks: tuple[IdentifiedTrack, ...]
    bundle_id: str
    request_id: str


@dataclass(frozen=True)
class Embedding:
    """Every track of a clip, usable or not, in order of appearance."""

    tracks: tuple[EmbeddedTrack, ...]
    bundle_id: str
    request_id: str


@dataclass(frozen=True)
class Verification:
    """The result of a 1:1 comparison. Its truth value is `is_match`."""

    is_match: bool
    score: float
    candidate: Candidate
    decision: Decision
    track: Track
    bundle_id: str
    request_id: str

    def __bool__(self) -> bool:
        return self.is_match


@dataclass(frozen=True)
class TemplateInfo:
    """An enrolled template's attributes. Its biometric data stays on the server."""

    template_id: str
    gallery: str
    subject_id: str
    bundle_id: str
    create_time: datetime | None
    """None only if `enroll` found another key's template and may not read it; see `Enrolment`."""
    expire_time: datetime | None
    consent_reference: str
    metadata: dict[str, str]
    frames: int
    has_rgb: bool
    occlusion: Occlusion | None


@dataclass(frozen=True)
class EnrollWarning:
    """An indication that a sequence may be enrolled under the wrong subject id."""

    kind: EnrollWarningKind
    message: str
    other_subject_id: str | None
    """The subject that the sequence matches. Set only for a key with the IDENTIFY operation."""


@dataclass(frozen=True)
class Enrolment:
    """An enrollment. If `already_enrolled`, an earlier call stored it, and `track` is None.

    If another key stored it and this key lacks READ, `template` holds only its ids.
    """

    template: TemplateInfo
    track: Track | None
    warnings: tuple[EnrollWarning, ...]
    already_enrolled: bool
    request_id: str


@dataclass(frozen=True)
class Subject:
    """An enrolled person. `pseudonym` identifies them in the audit log."""

    gallery: str
    subject_id: str
    template_count: int
    create_time: datetime
    pseudonym: str


@dataclass(frozen=True)
class Gallery:
    """A named set of subjects."""

    name: str
    subject_count: int
    template_count: int
    create_time: datetime


@dataclass(frozen=True)
class BundleInfo:
    """A set of models. Without a calibration, no comparison is a match."""

    bundle_id: str
    name: str
    description: str
    training_data: str
    terms: str
    calibrated: bool


@dataclass(frozen=True)
class ServerInfo:
    """A server's version and bundle, each model's device, and each limit by setting name."""

    version: str
    bundle: BundleInfo
    devices: dict[str, str]
    limits: dict[str, float]


@dataclass(frozen=True)
class ApiKey:
    """An API key without its secret. With no `galleries`, it may access all galleries."""

    key_id: str
    name: str
    operations: tuple[Operation, ...]
    galleries: tuple[str, ...]
    create_time: datetime
    revoke_time: datetime | None


@dataclass(frozen=True)
class NewApiKey:
    """A newly created API key. Its secret cannot be retrieved later."""

    key: ApiKey
    secret: str = field(repr=False)


@dataclass(frozen=True)
class AuditEvent:
    """One call in the audit log."""

    time: datetime
    key_id: str
    action: str
    gallery: str
    pseudonyms: tuple[str, ...]
    outcome: str
    request_id: str
