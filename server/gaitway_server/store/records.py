"""The store's argument and result types. Times are timezone-aware, in UTC."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from gaitway_models.embedding.template import Template
from gaitway_models.matching import Candidate, Decision
from gaitway_models.occlusion.kinds import Occlusion

ProgressCallback = Callable[[int, int], None]
"""Receives the completed and the total template count."""


def ignore_progress(completed: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class StoreLocation:
    """The location of a store's files, database and key.

    Attributes:
        database: A `postgresql://` or `sqlite:///` URL. None is a SQLite file in `data_dir`.
        key_file: The encryption key, created on first use. None is a file in `data_dir`.
    """

    data_dir: Path
    database: str | None = field(default=None, repr=False)
    key_file: Path | None = None


@dataclass(frozen=True)
class Page[Item]:
    """One page of a listing. `next_page_token` is empty on the last page."""

    items: list[Item]
    next_page_token: str


@dataclass(frozen=True)
class GalleryRecord:
    name: str
    subject_count: int
    template_count: int
    created_at: datetime


@dataclass(frozen=True)
class SubjectRecord:
    gallery: str
    subject_id: str
    pseudonym: str
    template_count: int
    created_at: datetime


@dataclass(frozen=True)
class TemplateRecord:
    gallery: str
    subject_id: str
    template_id: str
    bundle_id: str
    frames: int
    has_color: bool
    occlusion: Occlusion
    metadata: dict[str, str]
    consent_reference: str
    expires_at: datetime | None
    created_at: datetime


@dataclass(frozen=True)
class Requester:
    """The API key of an enrollment. `may_read` is whether it may read other keys' templates."""

    key_id: str = ""
    may_read: bool = True


@dataclass(frozen=True)
class EnrollmentRequest:
    """A request to enroll one sequence.

    Attributes:
        sample: The sequence's sample, from `encode_sample`.
        request_id: The idempotency key. If it is empty, every call stores a template.
        replace: Erase the template that `request_id` names, and inherit its consent reference,
            expiry and metadata where this enrollment gives none.
    """

    gallery: str
    subject_id: str
    template: Template
    sample: bytes
    metadata: Mapping[str, str] = field(default_factory=dict)
    consent_reference: str = ""
    expires_at: datetime | None = None
    request_id: str = ""
    replace: bool = False
    requester: Requester = Requester()


@dataclass(frozen=True)
class EnrollmentResult:
    """The result of an enrollment.

    Attributes:
        replayed: An earlier call with the same request id stored `template`.
        is_readable: False if `template` holds another key's data that the requester may not read.
    """

    template: TemplateRecord
    replayed: bool
    replaced: bool = False
    is_readable: bool = True


@dataclass(frozen=True)
class SearchCandidate:
    """One candidate subject's scores against a probe, with its best-scoring template."""

    subject_id: str
    template_id: str
    candidate: Candidate[int]


@dataclass(frozen=True)
class SearchResult:
    """Candidates in rank order, and the decision on the first (None if there is none)."""

    candidates: list[SearchCandidate]
    decision: Decision | None


@dataclass(frozen=True)
class ApiKeyRecord:
    """An API key, without its secret. The caller interprets `operations` and `galleries`."""

    key_id: str
    name: str
    operations: tuple[str, ...]
    galleries: tuple[str, ...]
    created_at: datetime
    revoked_at: datetime | None


@dataclass(frozen=True)
class AuditEntry:
    """One audited operation. `pseudonyms` come from `Store.compute_pseudonym`."""

    time: datetime
    key_id: str
    operation: str
    outcome: str
    gallery: str = ""
    pseudonyms: tuple[str, ...] = ()
    request_id: str = ""
