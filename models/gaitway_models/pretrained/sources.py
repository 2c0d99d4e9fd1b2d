"""The download locations and pinned hashes of the published weights."""

import subprocess
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gaitway_models.pretrained.registry import ModelsError, compute_sha256


@dataclass(frozen=True)
class Source:
    """A published file. `download` fetches it, given a staging directory."""

    file: str
    sha256: str
    origin: str
    license: str
    download: Callable[[Path], Path]

    def fetch_file(self, directory: Path, staging: Path) -> Path:
        """Return the verified file: the copy in `directory` if there is one, or else a download."""
        path = directory / self.file
        if not path.is_file():
            try:
                path = self.download(staging)
            except Exception as error:  # the clients' errors have no narrower base class
                raise ModelsError(
                    f"Could not download {self.origin}: {error}\nWith no network, run `gaitway "
                    f"fetch-models` on another machine and copy its directory to {directory}."
                ) from error
        if compute_sha256(path) != self.sha256:
            raise ModelsError(
                f"{path} is not the published {self.origin}: its SHA-256 should be {self.sha256}. "
                "Delete it and try again."
            )
        return path


def _download_detr(staging: Path) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and needed once

    revision = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    return Path(hf_hub_download("facebook/detr-resnet-50", DETR.file, revision=revision))


def _download_blazepose(staging: Path) -> Path:
    """Extract one file from Google's wheel, using the user's pip index. Nothing is installed."""
    command = [sys.executable, "-m", "pip", "download", "mediapipe==0.10.21", "--no-deps"]
    command += ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
    pip = subprocess.run([*command, "--dest", staging], capture_output=True, text=True)
    if pip.returncode:
        raise OSError(pip.stderr.strip().rpartition("\n")[2])
    with zipfile.ZipFile(next(staging.glob("mediapipe-*.whl"))) as wheel:
        return Path(wheel.extract(f"mediapipe/modules/pose_landmark/{BLAZEPOSE.file}", staging))


DETR = Source(
    file="model.safetensors",
    sha256="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    origin="DETR (facebook/detr-resnet-50 on Hugging Face)",
    license="Apache-2.0",
    download=_download_detr,
)
BLAZEPOSE = Source(
    file="pose_landmark_full.tflite",
    sha256="e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    origin="BlazePose (in Google's mediapipe 0.10.21 wheel)",
    license="Apache-2.0",
    download=_download_blazepose,
)
