"""Runs a protocol through the SDK, with the splits and metrics of `gaitway evaluate`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import numpy as np

from gaitway import Client, EmbeddedTrack, IdentifiedTrack, Track
from gaitway.sdk.errors import MediaError, SeveralPeopleError
from gaitway.sdk.media import Media
from gaitway_models.errors import AcquisitionError
from gaitway_training.data import LabeledSequence
from gaitway_training.data.parallel import map_in_threads
from gaitway_training.evaluation import summaries
from gaitway_training.evaluation.closed_set import compute_closed_set_metrics
from gaitway_training.evaluation.comparison import LabeledScores
from gaitway_training.evaluation.metrics import MISSED_RANK, Metrics
from gaitway_training.evaluation.splits import ProtocolSplits, Ranking, Split

type MediaLoader = Callable[[LabeledSequence], Media]


@dataclass
class _Gallery:
    """A server gallery: its enrolled sequences, and a cache of Identify results by template."""

    name: str
    sequences: list[LabeledSequence]
    results: dict[bytes, IdentifiedTrack] = field(default_factory=dict)

    @property
    def subject_ids(self) -> list[str]:
        return list(dict.fromkeys(sequence.subject for sequence in self.sequences))


class ServerEvaluator:
    """Evaluates a server. Each gallery is enrolled once, and each probe is embedded once."""

    def __init__(self, client: Client, load_reference: MediaLoader, worker_count: int) -> None:
        self._client = client
        self._load_reference = load_reference
        self._worker_count = worker_count
        self._galleries: dict[frozenset[LabeledSequence], _Gallery] = {}
        self._failed_enrollments: set[LabeledSequence] = set()

    def embed_probes(
        self, probes: Iterable[LabeledSequence], load_probe: MediaLoader
    ) -> dict[LabeledSequence, EmbeddedTrack]:
        """Return each probe's longest usable track. Probes that fail to acquire are omitted."""

        def embed_probe(probe: LabeledSequence) -> EmbeddedTrack | None:
            try:
                return select_longest_track(self._client.embed(load_probe(probe)).tracks)
            except MediaError, AcquisitionError:
                return None

        tracks = map_in_threads(embed_probe, probes, "Embedding", self._worker_count)
        return {probe: track for probe, track in tracks.items() if track}

    def compute_metrics(
        self, plan: ProtocolSplits, tracks: dict[LabeledSequence, EmbeddedTrack]
    ) -> Metrics:
        """Return the metrics of each split in `plan`, given the tracks from `embed_probes`."""
        metrics: Metrics = {}
        if split := plan.closed_set:
            by_view = split.ranking is Ranking.SEQUENCES_OF_ONE_VIEW
            measure = self._measure_cross_view if by_view else self._measure_closed_set
            metrics["closed_set"] = measure(split, tracks)
        if self._client.get_server_info().bundle.calibrated:
            if plan.open_set:
                metrics["open_set"] = self._measure_open_set(plan.open_set, tracks)
            if plan.verify:
                metrics["verify"] = self._measure_verification(plan.verify, tracks)
        failed = self._failed_enrollments | (set(plan.probes) - tracks.keys())
        return metrics | {"acquisition": summaries.compute_acquisition_metrics(plan, failed)}

    def _measure_cross_view(
        self, split: Split, tracks: dict[LabeledSequence, EmbeddedTrack]
    ) -> Metrics:
        """Measure cross-view rank-1 of subjects, whose templates of one view are combined.

        Only gait is reported, since silhouette probes have no RGB score.
        """
        galleries = {
            view: self._ensure_gallery(sequences)
            for view, sequences in split.group_gallery_by_view().items()
        }

        def compute_rank(search: tuple[LabeledSequence, str]) -> float:
            probe, view = search
            best = self._identify_track(tracks[probe], galleries[view], 1).candidates[0]
            return 1 if best.subject_id == probe.subject else MISSED_RANK

        searches = [
            (probe, view)
            for view, gallery in galleries.items()
            for probe in split.probes
            if probe in tracks and gallery.sequences and split.includes_view_pair(probe.view, view)
        ]
        ranks = map_in_threads(compute_rank, searches, "Identifying", self._worker_count)
        metrics = {}
        for name, probes in split.groups.items():
            ranked = summaries.compute_rank_metrics(split, probes, ranks, max_rank=1)
            metrics[name] = {"gait": {key: ranked[key] for key in ("probes", "rank_1")}}
        return metrics

    def _measure_closed_set(
        self, split: Split, tracks: dict[LabeledSequence, EmbeddedTrack]
    ) -> Metrics:
        gallery, results = self._identify_probes(split, tracks)
        has_color = any(c.rgb_score is not None for r in results.values() for c in r.candidates)
        fields = {"gait": "gait_score"}
        if has_color:
            fields |= {"rgb": "rgb_score", "fused": "score"}

        def compare_probes(
            probes: Sequence[LabeledSequence], _: Sequence[LabeledSequence]
        ) -> LabeledScores:
            labels = gallery.subject_ids
            scores = {name: np.full((len(probes), len(labels)), -np.inf) for name in fields}
            for row, probe in enumerate(probes):
                for candidate in results[probe].candidates:
                    for name, attribute in fields.items():
                        if (score := getattr(candidate, attribute)) is not None:
                            scores[name][row, labels.index(candidate.subject_id)] = score
            return LabeledScores(labels, scores)

        return compute_closed_set_metrics(split, {*gallery.sequences, *results}, compare_probes)

    def _measure_open_set(
        self, split: Split, tracks: dict[LabeledSequence, EmbeddedTrack]
    ) -> Metrics:
        _, results = self._identify_probes(split, tracks)
        matches = {p: r.match.subject_id if r.match else None for p, r in results.items()}
        return summaries.compute_open_set_metrics(split, matches)

    def _measure_verification(
        self, split: Split, tracks: dict[LabeledSequence, EmbeddedTrack]
    ) -> Metrics:
        """Call Verify for every claim, at decreasing error rates until it is rejected."""
        gallery = self._ensure_gallery(split.gallery)
        probes = [probe for probe in split.probes if probe in tracks]
        rates = sorted(summaries.VERIFY_TARGET_FMRS, reverse=True)

        def list_accepted_claims(probe: LabeledSequence) -> dict[float, list[str]]:
            accepted, claims = {}, gallery.subject_ids
            for rate in rates:
                options = {"gallery": gallery.name, "error_rate": rate}
                claims = accepted[rate] = [
                    claim
                    for claim in claims
                    if self._client.verify(claim, tracks[probe].template, **options).is_match
                ]
            return accepted

        accepted = map_in_threads(list_accepted_claims, probes, "Verifying", self._worker_count)
        return {
            str(rate): summaries.compute_verification_metrics(
                split, gallery.subject_ids, {probe: accepted[probe][rate] for probe in probes}
            )
            for rate in rates
        }

    def _identify_probes(
        self, split: Split, tracks: dict[LabeledSequence, EmbeddedTrack]
    ) -> tuple[_Gallery, dict[LabeledSequence, IdentifiedTrack]]:
        """Identify each acquired probe, with every gallery subject as a candidate."""
        gallery = self._ensure_gallery(split.gallery)
        subject_count = len(gallery.subject_ids)

        def identify_probe(probe: LabeledSequence) -> IdentifiedTrack:
            template = tracks[probe].template
            if template not in gallery.results:
                gallery.results[template] = self._identify_track(
                    tracks[probe], gallery, subject_count
                )
            return gallery.results[template]

        probes = [probe for probe in split.probes if probe in tracks and subject_count]
        results = map_in_threads(identify_probe, probes, "Identifying", self._worker_count)
        if any(len(result.candidates) != subject_count for result in results.values()):
            raise RuntimeError(f"Identify did not return all {subject_count} gallery subjects.")
        return gallery, results

    def _identify_track(
        self, track: EmbeddedTrack, gallery: _Gallery, top_k: int
    ) -> IdentifiedTrack:
        return self._client.identify(track.template, gallery=gallery.name, top_k=top_k).tracks[0]

    def _ensure_gallery(self, sequences: list[LabeledSequence]) -> _Gallery:
        """Return the gallery of `sequences`, enrolling it on first use."""
        key = frozenset(sequences)
        if key not in self._galleries:
            name = uuid4().hex
            enroll = partial(self._enroll_sequence, gallery=name)
            succeeded = map_in_threads(enroll, sequences, "Enrolling", self._worker_count)
            self._galleries[key] = _Gallery(name, list(filter(succeeded.get, sequences)))
            self._failed_enrollments |= key - set(self._galleries[key].sequences)
        return self._galleries[key]

    def _enroll_sequence(self, sequence: LabeledSequence, gallery: str) -> bool:
        try:
            enroll_longest_track(
                self._client, sequence.subject, self._load_reference(sequence), gallery
            )
        except MediaError, AcquisitionError:
            return False
        return True


def enroll_longest_track(client: Client, subject_id: str, media: Media, gallery: str) -> None:
    """Enroll `media`. If it has several usable tracks, select the longest."""
    try:
        client.enroll(subject_id, media, gallery=gallery)
    except SeveralPeopleError as error:
        track_id = select_longest_track(error.tracks).track_id
        client.enroll(subject_id, media, gallery=gallery, track_id=track_id)


def select_longest_track[AnyTrack: Track](tracks: Iterable[AnyTrack]) -> AnyTrack | None:
    usable = (track for track in tracks if not track.refusal)
    return max(usable, key=lambda track: track.end_seconds - track.start_seconds, default=None)
