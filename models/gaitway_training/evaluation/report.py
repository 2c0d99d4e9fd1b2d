"""Render evaluation results as one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from statistics import fmean

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaitway_training.evaluation.metrics import Metrics
from gaitway_training.evaluation.tables import Table, build_tables, format_experiment_title

_LINE_STYLES = {"gait": "-", "rgb": ":", "fused": "--"}


def render_report(results: Metrics) -> str:
    """Render the output of `run_protocol`. Names from the dataset are HTML-escaped."""
    environment = Environment(
        loader=PackageLoader("gaitway_training.evaluation", "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    experiments = [
        {
            "title": format_experiment_title(experiment),
            "tables": list(build_tables(experiment)),
            "charts": _render_charts(experiment["mean"]),
            "view_tables": list(_build_view_tables(experiment["mean"])),
            "failures": experiment["refused"],
        }
        for experiment in results["studies"]
    ]
    return environment.get_template("report.html").render(results=results, experiments=experiments)


def _render_charts(metrics: Metrics) -> dict[str, str]:
    """Return base64-encoded SVG charts, by title."""
    if "closed_set" not in metrics:
        return {}
    cmc, det = Figure((5.4, 3.8)), Figure((5.4, 3.8))
    cmc_axes = cmc.add_subplot(
        xlabel="Rank", ylabel="Identification rate, %", xticks=[1, 5, 10, 15, 20]
    )
    det_axes = det.add_subplot(
        xlabel="False match rate, %", ylabel="False non-match rate, %", xlim=(0.01, 50)
    )
    det_axes.set_xscale("log")
    det_axes.set_yscale("symlog", linthresh=1)
    det_axes.set_ylim(0, 100)
    det_axes.xaxis.set_major_formatter("{x:g}")
    det_axes.yaxis.set_major_formatter("{x:g}")
    for index, (group, modalities) in enumerate(metrics["closed_set"].items()):
        for modality, values in modalities.items():
            style = f"C{index}{_LINE_STYLES[modality]}"
            label = f"{group}, {modality}"
            cmc_axes.plot(range(1, len(values["cmc"]) + 1), values["cmc"], style, label=label)
            det_axes.plot(
                values["det"]["fmr"], values["det"]["fnmr"], style, label=label, clip_on=False
            )
    return {"CMC curves": _encode_svg(cmc, cmc_axes), "DET curves": _encode_svg(det, det_axes)}


def _encode_svg(figure: Figure, axes: Axes) -> str:
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    figure.subplots_adjust(0.13, 0.14, 0.97, 0.97)
    file = BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return b64encode(file.getvalue()).decode()


def _build_view_tables(metrics: Metrics) -> Iterator[Table]:
    for group, modalities in metrics.get("closed_set", {}).items():
        for modality, values in modalities.items():
            if views := values.get("views"):
                yield Table(
                    f"Rank-1 by view, %: {group}, {modality}",
                    ["Probe \\ gallery", *next(iter(views.values())), "Mean"],
                    [_format_view_row(view, cells) for view, cells in views.items()],
                )


def _format_view_row(view: str, cells: dict[str, float]) -> list[str]:
    texts = [f"({cell:.1f})" if other == view else f"{cell:.1f}" for other, cell in cells.items()]
    mean = fmean(cell for other, cell in cells.items() if other != view)
    return [view, *texts, f"{mean:.1f}"]
