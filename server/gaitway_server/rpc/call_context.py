"""The state of one RPC, shared by the middleware and the handler."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from gaitway.defaults import DEFAULT_GALLERY
from gaitway_models.timing import StageTimer
from gaitway_server.security.authorization import is_gallery_allowed, make_permission_error
from gaitway_server.store import ApiKeyRecord, normalize_name


@dataclass
class CallContext:
    """Per-call values, which the middleware reports to the audit log, the log and the metrics.

    Attributes:
        action: The RPC name without the `Stream` suffix.
        find_key: Returns the caller's key, or raises if it is not currently valid.
        subject_ids: The subjects that were named or matched. Only their pseudonyms are stored.
        is_mutating: Set once a database write has begun, after which the call is not cancelled.
    """

    request_id: str
    action: str
    find_key: Callable[[], Awaitable[ApiKeyRecord]]
    key: ApiKeyRecord | None = None
    gallery: str = ""
    subject_ids: list[str] = field(default_factory=list)
    outcome: str = "OK"
    stage_seconds: dict[str, float] = field(default_factory=dict)
    is_mutating: bool = False

    @property
    def caller(self) -> ApiKeyRecord:
        assert self.key is not None
        return self.key

    async def check_key(self) -> None:
        """Authenticate the caller. Call it after each wait, since the key may have been revoked."""
        self.key = await self.find_key()

    def authorize_gallery(self, name: str) -> str:
        """Return the normalized gallery name, or raise if the key may not access the gallery."""
        self.gallery = normalize_name(name or DEFAULT_GALLERY, "gallery name")
        if not is_gallery_allowed(self.caller, self.gallery):
            raise make_permission_error(f"the gallery {self.gallery!r}")
        return self.gallery

    def record_subject(self, subject_id: str) -> str:
        """Return the normalized `subject_id`, and record it for the audit log."""
        self.subject_ids.append(subject_id := normalize_name(subject_id, "subject id"))
        return subject_id

    async def run_mutation[Result](self, write: Callable[[], Result]) -> Result:
        """Run `write` in a thread. It completes and is audited even if the caller disconnects."""
        await self.check_key()
        self.is_mutating = True
        with self.time_stage("store"):
            return await asyncio.to_thread(write)

    def time_stage(self, name: str) -> AbstractContextManager[None]:
        """Add the duration of a `with` block to `stage_seconds[name]`."""
        return StageTimer(self.stage_seconds).time_stage(name)
