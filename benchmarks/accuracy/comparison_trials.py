"""Identify and Verify trials through the SDK, with default settings. A refusal is no match."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self
from uuid import uuid4

from benchmarks.support.server_evaluator import enroll_longest_track, select_longest_track
from gaitway import Client, Media
from gaitway.sdk.errors import MediaError
from gaitway_training.data.parallel import map_in_threads


@dataclass(frozen=True, eq=False)
class Recording:
    """A labeled sequence, whose media is made on demand."""

    subject_id: str
    load_media: Callable[[], Media]


class Probe(NamedTuple):
    """`template` is None if the recording was refused."""

    subject_id: str
    template: bytes | None


@dataclass(frozen=True)
class Count:
    """The number of trials with some outcome, out of `total`."""

    count: int = 0
    total: int = 0

    @classmethod
    def from_outcomes(cls, outcomes: Iterable[bool]) -> Self:
        values = list(outcomes)
        return cls(sum(values), len(values))

    def __add__(self, other: Count) -> Count:
        return Count(self.count + other.count, self.total + other.total)

    def __str__(self) -> str:
        return f"{self.count / max(self.total, 1):.2%} ({self.count}/{self.total})"


class TrialRunner:
    """Enrolls recordings and runs trials, `worker_count` calls at a time."""

    def __init__(self, client: Client, worker_count: int) -> None:
        self.client = client
        self.worker_count = worker_count

    def enroll(self, recordings: Iterable[Recording], gallery: str | None = None) -> Gallery:
        """Enroll `recordings` in a new gallery, or add them to `gallery`."""
        name = gallery or uuid4().hex

        def enroll_recording(recording: Recording) -> bool:
            with suppress(MediaError):
                enroll_longest_track(
                    self.client, recording.subject_id, recording.load_media(), name
                )
                return True
            return False

        outcomes = map_in_threads(enroll_recording, recordings, "Enrolling", self.worker_count)
        enrolled_ids = {each.subject_id for each, is_enrolled in outcomes.items() if is_enrolled}
        return Gallery(name, {each.subject_id for each in outcomes}, enrolled_ids)

    def embed(self, recordings: Iterable[Recording]) -> list[Probe]:
        def embed_recording(recording: Recording) -> Probe:
            track = None
            with suppress(MediaError):
                track = select_longest_track(self.client.embed(recording.load_media()).tracks)
            return Probe(recording.subject_id, track and track.template)

        return list(
            map_in_threads(embed_recording, recordings, "Embedding", self.worker_count).values()
        )

    def measure_tpir(self, gallery: Gallery, probes: Sequence[Probe]) -> Count:
        return Count.from_outcomes(
            self._identify(gallery, probe) == probe.subject_id
            for probe in probes
            if probe.subject_id in gallery.subject_ids
        )

    def measure_fpir(self, gallery: Gallery, probes: Sequence[Probe]) -> Count:
        return Count.from_outcomes(
            self._identify(gallery, probe) is not None
            for probe in probes
            if probe.subject_id not in gallery.subject_ids
        )

    def measure_verify(self, gallery: Gallery, probes: Sequence[Probe], is_mated: bool) -> Count:
        """Count the accepted claims: 1 - FNMR if `is_mated`, else the FMR."""
        return Count.from_outcomes(
            probe.template is not None
            and claim in gallery.enrolled_ids
            and self.client.verify(claim, probe.template, gallery=gallery.name).is_match
            for probe in probes
            for claim in gallery.subject_ids
            if (claim == probe.subject_id) == is_mated
        )

    def _identify(self, gallery: Gallery, probe: Probe) -> str | None:
        if probe.template is None or not gallery.enrolled_ids:
            return None
        match = self.client.identify(probe.template, gallery=gallery.name, top_k=1).tracks[0].match
        return match and match.subject_id


class Gallery(NamedTuple):
    """`subject_ids` includes the subjects whose enrollment was refused."""

    name: str
    subject_ids: set[str]
    enrolled_ids: set[str]
