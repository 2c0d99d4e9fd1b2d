"""Population of a models directory, once, under a lock shared by all processes."""

import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from gaitway_models.files import write_atomically
from gaitway_models.pretrained.registry import (
    REGISTRY_FILE,
    ModelRegistry,
    ModelsError,
    compute_sha256,
)
from gaitway_models.pretrained.sources import BLAZEPOSE, DETR, Source

# Increment when a model's inputs or outputs change. When only its weights change, rename its file
# instead: earlier versions that share the directory then keep using it without converting again.
REVISION = 2
DETECTOR_FILE = "detr.onnx"
CPU_DETECTOR_FILE = "detr-int8-v2.onnx"
SEGMENTER_FILE = "blazepose.onnx"

_log = logging.getLogger(__name__)


def fetch_models(models_dir: Path | None = None) -> Path:
    """Ensure that a directory holds the current detector and segmenter, and return it.

    The directory is `models_dir`, or GAITWAY_MODELS_DIR, or one in the user's cache. Once it is
    populated, it is only read and no network is needed.
    """
    default = user_cache_path("gaitway", appauthor=False) / "models"
    directory = Path(models_dir or os.environ.get("GAITWAY_MODELS_DIR") or default).expanduser()
    try:
        if not _is_populated(directory):
            directory.mkdir(parents=True, exist_ok=True)
            with FileLock(directory / ".lock"):
                if not _is_populated(directory):
                    _populate_directory(directory)
    except OSError as error:
        raise ModelsError(
            f"The models for this version cannot be written to {directory}: "
            f"{error.strerror or error}. Set GAITWAY_MODELS_DIR to a writable directory with 500 "
            "MB free, or to a copy of one that this version's `gaitway fetch-models` populated."
        ) from error
    return directory


def _is_populated(directory: Path) -> bool:
    if not (directory / REGISTRY_FILE).exists():
        return False
    registry = ModelRegistry.read_directory(directory)
    files = [model.file for model in registry.models]
    expected = [DETECTOR_FILE, CPU_DETECTOR_FILE, SEGMENTER_FILE]
    return registry.revision is None or (registry.revision == REVISION and files == expected)


def _populate_directory(directory: Path) -> None:
    """The registry is written last, so a directory that has one is complete."""
    _log.warning("Downloading the detector and the segmenter (200 MB, once) into %s", directory)
    staging = directory / ".unfinished"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()

    def install_model(file: str, source: Source) -> dict[str, str]:
        digest = compute_sha256((staging / file).replace(directory / file))
        return {"file": file, "sha256": digest, "origin": source.origin, "licence": source.license}

    try:
        detr, blazepose = (source.fetch_file(directory, staging) for source in (DETR, BLAZEPOSE))
        _run_converter(detr, blazepose, staging)
        registry = ModelRegistry.model_validate(
            {
                "revision": REVISION,
                "detector": install_model(DETECTOR_FILE, DETR),
                "cpu_detector": install_model(CPU_DETECTOR_FILE, DETR),
                "body": install_model(SEGMENTER_FILE, BLAZEPOSE),
            }
        )
        content = registry.model_dump_json(indent=2, by_alias=True, exclude_defaults=True)
        write_atomically(directory / REGISTRY_FILE, content.encode())
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _run_converter(detr: Path, blazepose: Path, output_directory: Path) -> None:
    """Convert in a subprocess, whose exit releases the memory."""
    arguments = map(str, (detr, blazepose, output_directory))
    command = [sys.executable, "-P", "-m", f"{__package__}.convert", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2]
        raise ModelsError(
            f"Converting the models failed with status {process.returncode}: {cause}\n"
            "It needs 2 GB of memory and 500 MB of disk."
        )
