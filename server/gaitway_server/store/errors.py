"""The store's exceptions. Each message names the cause and the remedy."""

from gaitway_models.errors import UserError


class StoreError(UserError):
    """Base class of the store's errors."""


class InvalidValueError(StoreError):
    """A name, metadata, expiry or page token is invalid."""


class ItemNotFoundError(StoreError):
    """The requested item does not exist."""


class GalleryNotFoundError(ItemNotFoundError):
    def __init__(self, gallery: str) -> None:
        super().__init__(f"There is no gallery {gallery!r}. Enrolling into a gallery creates it.")


class SubjectNotFoundError(ItemNotFoundError):
    def __init__(self, gallery: str, subject_id: str) -> None:
        super().__init__(
            f"There is no subject {subject_id!r} in gallery {gallery!r}. "
            "Check the id, and that this is the gallery they were enrolled in."
        )


class TemplateNotFoundError(ItemNotFoundError):
    def __init__(self, gallery: str, template_id: str) -> None:
        super().__init__(
            f"There is no template {template_id!r} in gallery {gallery!r}. "
            "List the subject's templates to see their ids."
        )


class ApiKeyNotFoundError(ItemNotFoundError):
    def __init__(self, key_id: str) -> None:
        super().__init__(f"There is no API key with id {key_id!r}. List the keys to see their ids.")


class LastAdminKeyError(StoreError):
    """Revoking the key would leave no key that can manage keys."""


class RequestIdReusedError(StoreError):
    """The request id already enrolled another subject."""


class EnrollmentDeletedError(StoreError):
    """The request id belongs to an enrollment that has since been deleted or has expired."""


class InvalidTemplateError(StoreError):
    """A caller's template was altered, or was not sealed with this store's key."""


class BundleMismatchError(StoreError):
    """A template was computed by a bundle other than the active one."""

    def __init__(self, bundle_id: str, active_bundle_id: str) -> None:
        super().__init__(
            f"The template was computed by bundle {bundle_id}, "
            f"but the galleries use bundle {active_bundle_id}. Embed the media again."
        )


class StorageFullError(StoreError):
    """The disk is full. Nothing was changed."""


class StoreUnavailableError(StoreError):
    """The database is unreachable or busy. A retry may succeed."""


class StoreCorruptError(StoreError):
    """Stored data failed authentication or an integrity check."""


class CorruptPageError(StoreCorruptError):
    """SQLite cannot read one page of a file. The transaction can still read other pages."""


class EncryptionKeyError(StoreError):
    """The encryption key is missing, unreadable, or not the one that the data was written with."""


class UnknownFormatError(StoreError):
    """The data has a newer format, or is not a Gaitway store. It was not modified."""
