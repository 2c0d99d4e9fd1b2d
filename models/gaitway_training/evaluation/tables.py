"""Format an experiment's metrics as tables, for the terminal, the report and the benchmarks."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gaitway.cli.terminal import build_text_table, console, print_message
from gaitway_training.evaluation.metrics import Metrics

type _KeyPath = tuple[str, ...]


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


class _TableLayout(NamedTuple):
    """A table of one section of the metrics.

    `levels` are the headings of the nested keys that identify a row. `columns` maps each other
    heading to its key, or key path, within the row.
    """

    section: str
    title: str
    levels: tuple[str, ...]
    columns: Mapping[str, str | _KeyPath]


_TABLE_LAYOUTS = (
    _TableLayout(
        "closed_set",
        "Ranks, %",
        ("Probes", "Modality"),
        {"Count": "probes"} | {f"Rank-{k}": f"rank_{k}" for k in (1, 5, 10, 20)},
    ),
    _TableLayout(
        "closed_set", "Precision, %", ("Probes", "Modality"), {"mAP": "map", "mINP": "minp"}
    ),
    _TableLayout(
        "closed_set",
        "1:1 error rates, %",
        ("Probes", "Modality"),
        {
            "EER": "eer",
            "FNMR at FMR 1%": ("fnmr_at_fmr", "0.01"),
            "FNMR at FMR 0.1%": ("fnmr_at_fmr", "0.001"),
        },
    ),
    _TableLayout(
        "fnir_at_fpir",
        "1:N open-set error rates, %",
        ("Modality",),
        {"FNIR at FPIR 10%": "0.1", "FNIR at FPIR 1%": "0.01"},
    ),
    _TableLayout(
        "open_set",
        "Identify at the bundle's default threshold, %",
        (),
        {
            "Mated probes": "enrolled_probes",
            "TPIR": "matched_rightly",
            "Misidentified": "matched_wrongly",
            "Non-mated probes": "stranger_probes",
            "FPIR": "strangers_matched",
        },
    ),
    _TableLayout(
        "verify",
        "Verify at the bundle's thresholds, %",
        ("Target FMR",),
        {
            "Mated attempts": "owner_attempts",
            "Mated accepted": "owners_accepted",
            "Non-mated attempts": "impostor_attempts",
            "FMR": "impostors_accepted",
        },
    ),
    _TableLayout(
        "acquisition",
        "Failure to acquire",
        ("Role",),
        {"Sequences": "walks", "Failed": "failed", "Failed, %": "failure_rate"},
    ),
)


def build_tables(experiment: Metrics) -> Iterator[Table]:
    """Yield a table for each section in `experiment`, an output of `aggregate_draws`."""
    for section, title, levels, columns in _TABLE_LAYOUTS:
        if section not in experiment["mean"]:
            continue
        keys: list[_KeyPath] = [(section,)]
        for _ in levels:
            keys = [
                (*prefix, key) for prefix in keys for key in _get_nested(experiment["mean"], prefix)
            ]
        first_row = _get_nested(experiment["mean"], keys[0])
        paths = {name: (key,) if isinstance(key, str) else key for name, key in columns.items()}
        paths = {name: path for name, path in paths.items() if path[0] in first_row}
        rows = [
            [
                *(f"{float(name):.1%}" if section == "verify" else name for name in key[1:]),
                *(_format_cell(experiment, key + path) for path in paths.values()),
            ]
            for key in keys
        ]
        if paths:
            yield Table(title, [*levels, *paths], rows)


def format_experiment_title(experiment: Metrics) -> str:
    """Describe the occlusion setting and the draw count of `experiment`."""
    if experiment["occlusion"] is None:
        return "No added occlusion"
    draw_count = experiment["draws"]
    draws = f"mean ± std over {draw_count} draws" if draw_count > 1 else "one draw"
    return f"Occlusion: {experiment['occlusion']} ({draws})"


def print_experiment(title: str, experiment: Metrics) -> None:
    """Print `title` and the tables of `experiment`."""
    print_message(title, style="bold")
    for each in build_tables(experiment):
        console.print()
        print_message(each.title)
        console.print(build_text_table(each.headings, each.rows))
    console.print()


def _get_nested(tree: Any, path: _KeyPath) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def _format_cell(experiment: Metrics, path: _KeyPath) -> str:
    """Format a count as an integer, and a metric that needs more data as a dash."""
    mean = _get_nested(experiment["mean"], path)
    if mean is None:
        return "-"
    if isinstance(mean, int):
        return str(mean)
    decimals = 2 if 0 < mean < 10 else 1
    values = (
        [mean, _get_nested(experiment["deviation"], path)] if "deviation" in experiment else [mean]
    )
    return " ± ".join(f"{value:.{decimals}f}" for value in values)
