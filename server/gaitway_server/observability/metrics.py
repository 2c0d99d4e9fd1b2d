"""Prometheus metrics. No label value comes from a caller, so label cardinality is bounded."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import (
    Counter,
    Gauge,
    Histogram,
    Info,
    disable_created_metrics,
    start_http_server,
)
from prometheus_client.core import REGISTRY, GaugeMetricFamily
from prometheus_client.registry import Collector

from gaitway_models.errors import UserError
from gaitway_models.samples.track import Track
from gaitway_server.store import GalleryRecord, Store, StoreError

_LATENCY_BUCKETS = (
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
    60,
    300,
)

disable_created_metrics()  # type: ignore[no-untyped-call]

CALLS = Counter("gaitway_calls", "Completed calls.", ["rpc", "code"])
CALL_SECONDS = Histogram("gaitway_call_seconds", "Call latency.", ["rpc"], buckets=_LATENCY_BUCKETS)
STAGE_SECONDS = Histogram(
    "gaitway_stage_seconds", "Call latency by stage.", ["stage"], buckets=_LATENCY_BUCKETS
)
REFUSALS = Counter("gaitway_refusals", "Failed calls.", ["reason"])
TRACK_REFUSALS = Counter("gaitway_track_refusals", "Unusable tracks in media.", ["reason"])
USABLE_TRACKS = Counter("gaitway_usable_tracks", "Usable tracks in media.")
DECISIONS = Counter("gaitway_decisions", "Match decisions.", ["rpc", "decision"])
QUEUE_DEPTH = Gauge("gaitway_queue_depth", "Admitted calls that are not running on a worker.")
QUEUE_CAPACITY = Gauge("gaitway_queue_capacity", "Maximum number of queued calls.")
WORKERS = Gauge("gaitway_workers", "Worker processes.", ["state"])
WORKER_FAILURES = Counter("gaitway_worker_failures", "Workers that crashed or hung.")
AUDIT_BACKLOG = Gauge("gaitway_audit_backlog", "Audit events that are not yet in the database.")
EXPIRED = Counter("gaitway_expired_templates", "Templates erased because they expired.")
DEVICES = Info("gaitway_model", "The device that each model runs on.", ["model"])

# Initialize these series to zero, since rate() misses the increment that creates a series.
for _reason in (
    "TOO_SHORT",
    "TOO_SMALL",
    "STANDING_STILL",
    "BODY_NOT_VISIBLE",
    "NOT_UPRIGHT",
    "NOT_HUMAN_SHAPE",
):
    TRACK_REFUSALS.labels(_reason)


def count_tracks(tracks: Iterable[Track]) -> None:
    """Count each track of a call's media as usable or refused."""
    for track in tracks:
        (TRACK_REFUSALS.labels(track.refusal.reason) if track.refusal else USABLE_TRACKS).inc()


def observe_stages(stage_seconds: Mapping[str, float]) -> None:
    """Add a call's seconds per stage to the stage histogram."""
    for stage, seconds in stage_seconds.items():
        STAGE_SECONDS.labels(stage).observe(seconds)


class _StoreCollector(Collector):
    """Queries the database at each scrape. Sizes are summed, since callers choose gallery names."""

    def __init__(self, store: Store, version: str) -> None:
        self._store = store
        self._version = version

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            bundle = self._store.get_active_bundle().bundle
            galleries = list(self._iterate_galleries())
        except StoreError:
            bundle = None
        yield GaugeMetricFamily("gaitway_store_up", "1 if the database is readable.", bool(bundle))
        if bundle is None:
            return
        labels = ["version", "bundle_id", "calibrated"]
        info = GaugeMetricFamily("gaitway_info", "The version and the bundle.", labels=labels)
        info.add_metric([self._version, bundle.id, str(bundle.calibrated).lower()], 1)
        yield info
        subject_counts = [gallery.subject_count for gallery in galleries]
        template_count = sum(gallery.template_count for gallery in galleries)
        yield GaugeMetricFamily("gaitway_galleries", "Galleries.", len(galleries))
        yield GaugeMetricFamily(
            "gaitway_subjects", "Subjects in all galleries.", sum(subject_counts)
        )
        yield GaugeMetricFamily("gaitway_templates", "Templates in all galleries.", template_count)
        yield GaugeMetricFamily(
            "gaitway_largest_gallery_subjects",
            "Subjects in the largest gallery.",
            max(subject_counts, default=0),
        )

    def _iterate_galleries(self) -> Iterator[GalleryRecord]:
        page_token = ""
        while True:
            page = self._store.galleries.list(page_token=page_token)
            yield from page.items
            if not (page_token := page.next_page_token):
                return


@contextmanager
def serve_metrics(host: str, port: int, store: Store, version: str) -> Iterator[int]:
    """Serve /metrics over HTTP within the context, and yield the bound port."""
    REGISTRY.register(_StoreCollector(store, version))
    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        raise UserError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror}. "
            "Choose another --metrics-port or --metrics-host."
        ) from error
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()
