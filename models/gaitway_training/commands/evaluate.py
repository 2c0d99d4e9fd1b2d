"""`gaitway evaluate`: measure a bundle's accuracy."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.terminal import exit_on_errors, print_message, print_warning
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.errors import UserError
from gaitway_models.inference.devices import Device
from gaitway_models.matching import Scorer
from gaitway_training.data.parallel import DEFAULT_WORKER_COUNT
from gaitway_training.evaluation.comparison import SequenceComparator
from gaitway_training.evaluation.embedding import SequenceEmbedder
from gaitway_training.evaluation.metrics import Metrics
from gaitway_training.evaluation.occlusion import PAPER_DRAW_COUNT, parse_occlusion_settings
from gaitway_training.evaluation.protocols import DataSelection, Protocol
from gaitway_training.evaluation.run import run_protocol
from gaitway_training.evaluation.submission import write_submission
from gaitway_training.evaluation.tables import format_experiment_title, print_experiment

app = typer.Typer(add_completion=False)


@app.command()
def evaluate(
    data: Annotated[Path, typer.Option(help="Masks, pickles, prepared samples or videos.")],
    protocol: Annotated[Protocol, typer.Option(case_sensitive=False)],
    bundle: Annotated[
        Path | None, typer.Option(envvar="GAITWAY_BUNDLE", help="Default: the shipped bundle.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A directory for results.json and report.html, or for submission.csv."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    people: Annotated[
        str | None,
        typer.Option(help="Such as 051-074,080 or all. Default: the protocol's test subjects."),
    ] = None,
    partition: Annotated[
        Path | None, typer.Option(help="Default: partition.json in the data directory.")
    ] = None,
    occlusion: Annotated[
        list[str] | None,
        typer.Option(
            help="A preset (by-type, mismatched, unseen), a group (consistent, corner, horizontal, "
            "vertical, moving, jagged), one type, or GALLERY/PROBE. May be repeated."
        ),
    ] = None,
    draws: Annotated[int, typer.Option(min=1, help="Draws of each occlusion.")] = PAPER_DRAW_COUNT,
    device: Annotated[Device, typer.Option(envvar="GAITWAY_DEVICE")] = "auto",
    workers: Annotated[int, typer.Option(min=1, help="Thread count.")] = DEFAULT_WORKER_COUNT,
) -> None:
    """Measure a bundle's accuracy, with the serving code."""
    with exit_on_errors(UserError, OSError):
        occlusions = parse_occlusion_settings(occlusion or [])
        if occlusions and protocol in (Protocol.COLOR_STILLS, Protocol.GREW_SUBMISSION):
            raise UserError(f"The protocol {protocol} takes no --occlusion.")
        loaded_bundle, selection = (
            Bundle.load_directory(bundle),
            DataSelection(data, people, partition),
        )
        if out:  # fail before embedding; Matplotlib is slow to import, so it is imported lazily
            from gaitway_training.evaluation.report import render_report

            out.mkdir(parents=True, exist_ok=True)
        embedder = SequenceEmbedder(loaded_bundle, device, workers)
        if protocol is Protocol.GREW_SUBMISSION:
            _create_submission(selection, loaded_bundle, embedder, out, as_json)
            return
        results = run_protocol(protocol, selection, loaded_bundle, embedder, occlusions, draws)
        if as_json:
            print_message(json.dumps(results))
        else:
            _print_results(results)
        if out:
            _write_results(results, render_report, out)


def _create_submission(
    selection: DataSelection,
    bundle: Bundle,
    embedder: SequenceEmbedder,
    directory: Path | None,
    as_json: bool,
) -> None:
    if directory is None:
        raise UserError("Give a directory for the submission file with --out.")
    split, path = selection.build_submission_split(), directory / "submission.csv"
    embedded = embedder.embed_sequences(split.gallery + split.probes)
    for sequence, error in embedded.errors.items():
        print_warning(f"Failed to acquire {sequence.name}: {error}")
    write_submission(path, split, SequenceComparator(Scorer(bundle), embedded.templates))
    summary = {"submission": str(path), "probes": len(split.probes)}
    print_message(
        json.dumps(summary) if as_json else f"Wrote {len(split.probes)} probes to {path}."
    )


def _print_results(results: Metrics) -> None:
    bundle = results["bundle"]
    print_message(
        f"{results['protocol']} on {results['people']} subjects of {results['data']}, "
        f"with the bundle {bundle['name']} ({bundle['id']})"
    )
    for experiment in results["studies"]:
        print_experiment(format_experiment_title(experiment), experiment)
    if not bundle["calibrated"]:
        print_warning("The bundle has no thresholds, so Identify and Verify were not evaluated.")


def _write_results(
    results: Metrics, render_report: Callable[[Metrics], str], directory: Path
) -> None:
    (directory / "results.json").write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    (directory / "report.html").write_text(
        render_report(results), "utf-8", errors="backslashreplace"
    )
    print_warning(f"Wrote results.json and report.html to {directory}.", style="dim")
