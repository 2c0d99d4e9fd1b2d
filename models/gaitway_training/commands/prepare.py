"""`gaitway prepare`: convert a directory of videos to samples."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.terminal import (
    ExitCode,
    build_text_table,
    console,
    exit_on_errors,
    exit_with_error,
    print_message,
)
from gaitway_models.errors import AcquisitionError, UserError
from gaitway_models.inference.devices import Device
from gaitway_models.inference.runtime import Runtime
from gaitway_training.data.description import DESCRIPTION_FILE
from gaitway_training.data.market1501 import identify_dataset, is_market_layout
from gaitway_training.data.parallel import DEFAULT_WORKER_COUNT, map_in_threads
from gaitway_training.data.partition import PARTITION_FILE
from gaitway_training.data.preparation import PreparationTask, create_tasks, find_ignored_paths

app = typer.Typer(add_completion=False)


@app.command()
def prepare(
    videos: Annotated[Path, typer.Argument(help="One directory per subject, videos at any depth.")],
    out: Annotated[Path, typer.Option(help="The output directory. It gets the same layout.")],
    longest: Annotated[
        bool, typer.Option("--longest", help="Use the longest of several usable tracks.")
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Retry the clips that an earlier run skipped.")
    ] = False,
    device: Annotated[Device, typer.Option(envvar="GAITWAY_DEVICE")] = "auto",
    workers: Annotated[int, typer.Option(min=1, help="Thread count.")] = DEFAULT_WORKER_COUNT,
) -> None:
    """Convert a directory of videos to samples, with the serving pipeline.

    A directory in the layout of Market-1501 gives one sample for each training image.
    Run it again to resume, or to add new and replaced videos.
    """
    with exit_on_errors(UserError, OSError):
        tasks = create_tasks(videos, out)
        out.mkdir(parents=True, exist_ok=True)
        are_stills = is_market_layout(videos)
        if are_stills and (description := identify_dataset(videos)):
            (out / DESCRIPTION_FILE).write_text(description.model_dump_json(indent=1))
        for name in (PARTITION_FILE, DESCRIPTION_FILE):
            if (videos / name).exists():
                shutil.copyfile(videos / name, out / name)
        if pending := [task for task in tasks if not task.is_complete(retry)]:
            _extract_samples(pending, Runtime(device, threads=1), are_stills, longest, workers)
        errors = {task.media_path: error for task in tasks if (error := task.read_error())}
        skipped = [(path, error.reason, error.message) for path, error in errors.items()]
        ignored = [] if are_stills else find_ignored_paths(videos, tasks)
        rows = [(path.relative_to(videos), *cause) for path, *cause in [*skipped, *ignored]]
    if rows:
        console.print(build_text_table(["Skipped", "Reason", "Message"], rows))
    media_type = "still" if are_stills else "video"
    print_message(
        f"{len(tasks) - len(errors)} of {len(tasks)} {media_type}s have a sample in {out}; "
        f"this run processed {len(pending)}."
    )
    if len(errors) == len(tasks):
        exit_with_error(f"No {media_type} gave a sample.", ExitCode.UNUSABLE_MEDIA)


def _extract_samples(
    tasks: list[PreparationTask],
    runtime: Runtime,
    are_stills: bool,
    use_longest: bool,
    worker_count: int,
) -> None:
    from gaitway_models.pipeline import load_track_extractor
    from gaitway_training.data.stills import mask_stills
    from gaitway_training.data.videos import extract_video_sample

    extractor = load_track_extractor(runtime)

    def run_task(task: PreparationTask) -> None:
        try:
            if are_stills:
                task.write_result(mask_stills([task.media_path], extractor.segmenter))
            else:
                task.write_result(extract_video_sample(task.media_path, extractor, use_longest))
        except AcquisitionError as error:
            task.write_result(error)

    map_in_threads(run_task, tasks, "Preparing", worker_count)
