"""Encrypted storage and search. The SQL database is the source of truth; the index is derived.

docs/operations.md describes the stored formats.
"""

from gaitway_server.store.bundles import ActiveBundle
from gaitway_server.store.errors import (
    ApiKeyNotFoundError,
    BundleMismatchError,
    EncryptionKeyError,
    EnrollmentDeletedError,
    GalleryNotFoundError,
    InvalidTemplateError,
    InvalidValueError,
    ItemNotFoundError,
    LastAdminKeyError,
    RequestIdReusedError,
    StorageFullError,
    StoreCorruptError,
    StoreError,
    StoreUnavailableError,
    SubjectNotFoundError,
    TemplateNotFoundError,
    UnknownFormatError,
)
from gaitway_server.store.index.base import IndexConfig
from gaitway_server.store.names import normalize_name
from gaitway_server.store.records import (
    ApiKeyRecord,
    AuditEntry,
    EnrollmentRequest,
    EnrollmentResult,
    GalleryRecord,
    Page,
    Requester,
    SearchCandidate,
    SearchResult,
    StoreLocation,
    SubjectRecord,
    TemplateRecord,
)
from gaitway_server.store.store import Store

__all__ = [
    "ActiveBundle",
    "ApiKeyNotFoundError",
    "ApiKeyRecord",
    "AuditEntry",
    "BundleMismatchError",
    "EncryptionKeyError",
    "EnrollmentDeletedError",
    "EnrollmentRequest",
    "EnrollmentResult",
    "GalleryNotFoundError",
    "GalleryRecord",
    "IndexConfig",
    "InvalidTemplateError",
    "InvalidValueError",
    "ItemNotFoundError",
    "LastAdminKeyError",
    "Page",
    "RequestIdReusedError",
    "Requester",
    "SearchCandidate",
    "SearchResult",
    "StorageFullError",
    "Store",
    "StoreCorruptError",
    "StoreError",
    "StoreLocation",
    "StoreUnavailableError",
    "SubjectNotFoundError",
    "SubjectRecord",
    "TemplateNotFoundError",
    "TemplateRecord",
    "UnknownFormatError",
    "normalize_name",
]
