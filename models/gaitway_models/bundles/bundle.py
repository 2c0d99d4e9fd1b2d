"""A bundle: a directory of ONNX networks and the manifest that describes them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import gaitway_models
from gaitway_models.bundles.manifest import FORMAT_VERSION, MANIFEST_NAME, Manifest, OnnxFile
from gaitway_models.errors import BundleError
from gaitway_models.files import write_atomically

DEFAULT_BUNDLE = Path(gaitway_models.__file__).with_name("default_bundle")


@dataclass(frozen=True)
class Bundle:
    """A bundle whose files have been checked against its manifest."""

    directory: Path
    manifest: Manifest
    id: str

    @classmethod
    def load_directory(cls, directory: Path | None = None) -> Bundle:
        """Load and verify the bundle in `directory`, or the default bundle.

        Raises:
            BundleError: A file is missing or corrupt, or the format is newer than this version's.
        """
        if directory and not directory.is_dir():
            raise BundleError(f"There is no bundle folder {directory}. Check the path.")
        directory = directory or DEFAULT_BUNDLE
        try:
            fields = json.loads((directory / MANIFEST_NAME).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise BundleError(
                    f"The bundle in {directory} has format {fields['format_version']}, and this "
                    f"Gaitway reads up to {FORMAT_VERSION}. Install a newer Gaitway."
                )
            manifest = Manifest.model_validate(fields)
            for file in manifest.get_network_files().values():
                if describe_file(directory / file.name) != file:
                    raise ValueError(f"{file.name} does not match its SHA-256")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(
                f"The bundle in {directory} is missing or damaged: {error}. Copy or export it "
                "again, or reinstall Gaitway if it is the default bundle."
            ) from error
        return cls(directory, manifest, manifest.compute_bundle_id())

    @classmethod
    def write_manifest(cls, directory: Path, manifest: Manifest) -> Bundle:
        """Write `manifest` atomically to the directory of its networks, and load the bundle."""
        write_atomically(
            directory / MANIFEST_NAME, f"{manifest.model_dump_json(indent=1)}\n".encode()
        )
        return cls.load_directory(directory)

    @property
    def files(self) -> list[str]:
        """The names of the files that serving needs."""
        return [MANIFEST_NAME, *(file.name for file in self.manifest.get_network_files().values())]

    @property
    def calibrated(self) -> bool:
        """Whether it supports match decisions, in addition to ranking candidates."""
        return self.manifest.calibration is not None


def describe_file(path: Path) -> OnnxFile:
    """Return the manifest entry of the ONNX file at `path`."""
    with path.open("rb") as file:
        return OnnxFile(name=path.name, sha256=hashlib.file_digest(file, "sha256").hexdigest())
