"""Run a protocol on a bundle, and collect the content of `results.json` and the report."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.template import Template
from gaitway_models.errors import AcquisitionError, UserError
from gaitway_models.matching import Scorer
from gaitway_training.data import LabeledSequence
from gaitway_training.evaluation import decisions
from gaitway_training.evaluation.closed_set import compute_closed_set_metrics
from gaitway_training.evaluation.comparison import SequenceComparator, create_rgb_score_function
from gaitway_training.evaluation.embedding import EmbeddingResults, SequenceEmbedder
from gaitway_training.evaluation.metrics import Metrics, aggregate_draws
from gaitway_training.evaluation.occlusion import PAPER_DRAW_COUNT, OcclusionSetting
from gaitway_training.evaluation.protocols import DataSelection, Protocol
from gaitway_training.evaluation.splits import ProtocolSplits, Ranking
from gaitway_training.evaluation.summaries import compute_acquisition_metrics


def run_protocol(
    protocol: Protocol,
    selection: DataSelection,
    bundle: Bundle,
    embedder: SequenceEmbedder,
    occlusions: Sequence[OcclusionSetting] = (),
    draw_count: int = PAPER_DRAW_COUNT,
) -> Metrics:
    """Run one experiment for each of `occlusions`, or a single one with no added occlusion."""
    splits = selection.build_splits(protocol)
    if protocol is Protocol.CASIA_B_OCCLUDED:
        occlusions = occlusions or [OcclusionSetting()]
    if protocol is Protocol.COLOR_STILLS:
        experiments = [_run_stills_experiment(splits, bundle, embedder)]
    elif occlusions:
        experiments = [
            _run_occlusion_experiment(splits, bundle, embedder, setting, draw_count)
            for setting in occlusions
        ]
    else:
        embedded = embedder.embed_sequences(splits.sequences)
        metrics = compute_protocol_metrics(splits, bundle, embedded)
        experiments = [_summarize_experiment(None, [metrics], embedded.errors)]
    return {
        "gaitway": version("gaitway"),
        "protocol": protocol.value,
        "data": selection.root.resolve().name,
        "people": len({sequence.subject for sequence in splits.sequences}),
        "bundle": {"id": bundle.id, "name": bundle.manifest.name, "calibrated": bundle.calibrated},
        "studies": experiments,
    }


def compute_protocol_metrics(
    splits: ProtocolSplits, bundle: Bundle, embedded: EmbeddingResults[Template]
) -> Metrics:
    """Compute the metrics of each split. Identify and Verify metrics need a calibrated `bundle`."""
    _require_usable_sequences(splits, embedded.errors)
    comparator = SequenceComparator(Scorer(bundle), embedded.templates)
    metrics: Metrics = {"acquisition": compute_acquisition_metrics(splits, embedded.errors)}
    if split := splits.closed_set:
        ranks_subjects = split.ranking is Ranking.SUBJECTS
        compute_scores = comparator.score_subjects if ranks_subjects else comparator.score_sequences
        metrics["closed_set"] = compute_closed_set_metrics(
            split, embedded.templates, compute_scores
        )
    if splits.open_set:
        metrics["fnir_at_fpir"] = decisions.compute_fnir_at_fpir(splits.open_set, comparator)
    if splits.open_set and bundle.calibrated:
        metrics["open_set"] = decisions.evaluate_identification(splits.open_set, comparator)
    if splits.verify and bundle.calibrated:
        metrics["verify"] = decisions.evaluate_verification(splits.verify, comparator)
    return metrics


def _run_occlusion_experiment(
    splits: ProtocolSplits,
    bundle: Bundle,
    embedder: SequenceEmbedder,
    setting: OcclusionSetting,
    draw_count: int,
) -> Metrics:
    draws = []
    errors: dict[LabeledSequence, AcquisitionError] = {}
    for draw in range(draw_count):
        embedded = embedder.embed_occluded(splits, setting, draw)
        draws.append(compute_protocol_metrics(splits, bundle, embedded))
        errors |= embedded.errors
    return _summarize_experiment(str(setting), draws, errors)


def _run_stills_experiment(
    splits: ProtocolSplits, bundle: Bundle, embedder: SequenceEmbedder
) -> Metrics:
    if bundle.manifest.rgb is None:
        raise UserError(
            f"The bundle in {bundle.directory} has no RGB branch to evaluate on stills."
        )
    assert splits.closed_set
    embedded = embedder.embed_stills(splits.sequences)
    _require_usable_sequences(splits, embedded.errors)
    compute_scores = create_rgb_score_function(embedded.templates, bundle.manifest.rgb.distance)
    metrics = {
        "acquisition": compute_acquisition_metrics(splits, embedded.errors),
        "closed_set": compute_closed_set_metrics(
            splits.closed_set, embedded.templates, compute_scores
        ),
    }
    return _summarize_experiment(None, [metrics], embedded.errors)


def _summarize_experiment(
    occlusion: str | None,
    draws: Sequence[Metrics],
    errors: Mapping[LabeledSequence, AcquisitionError],
) -> Metrics:
    failures = [
        {"walk": sequence.name, "reason": error.reason.value, "message": error.message}
        for sequence, error in errors.items()
    ]
    return {"occlusion": occlusion, **aggregate_draws(draws), "refused": failures}


def _require_usable_sequences(
    splits: ProtocolSplits, errors: Mapping[LabeledSequence, AcquisitionError]
) -> None:
    for role, sequences in (("gallery sequence", splits.gallery), ("probe", splits.probes)):
        if all(sequence in errors for sequence in sequences):
            raise UserError(f"No {role} is usable. {sequences[0].name}: {errors[sequences[0]]}")
