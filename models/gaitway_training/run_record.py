"""`run.json`: the metadata of a training run, which is all that `gaitway export` needs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import Field

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import FrozenModel
from gaitway_models.errors import UserError
from gaitway_models.files import write_atomically
from gaitway_training.data import Dataset
from gaitway_training.data.fingerprints import match_subjects
from gaitway_training.provenance import (
    IDENTITY_STAGES,
    Provenance,
    format_training_data,
    merge_provenances,
)
from gaitway_training.recipe import Recipe, StageName
from gaitway_training.weights import get_weights_path

_FILE_NAME = "run.json"
_NOT_RECORDED = "not recorded"


class RunRecord(FrozenModel):
    """A run's recipe and data.

    Attributes:
        trained_on: The subjects that this run, or a run that it started from, trained on.
        inherited_terms: The terms of the runs and bundles whose weights this run uses.
        provenance: What each network in the run directory was trained on.
    """

    name: str
    recipe: Recipe
    data: Path
    partition: Path | None
    held_out: list[str]
    trained_on: list[str] = Field(default_factory=list)
    inherited_terms: list[str]
    provenance: dict[StageName, Provenance] = Field(default_factory=dict)

    @property
    def unseen_subjects(self) -> list[str]:
        """The held-out subjects that no earlier run trained on either."""
        return [subject_id for subject_id in self.held_out if subject_id not in self.trained_on]

    def find_unseen_subjects(self, dataset: Dataset) -> list[str]:
        """Return `unseen_subjects` without those trained on under another id."""
        subject_ids = set(self.unseen_subjects)
        sequences = [sequence for sequence in dataset.walks if sequence.subject in subject_ids]
        known_subjects = merge_provenances(list(self.provenance.values())).subjects
        trained_ids = match_subjects(known_subjects, sequences)
        return [subject_id for subject_id in self.unseen_subjects if subject_id not in trained_ids]

    def build_manifest_metadata(self, imported: Mapping[StageName, Path] = {}) -> dict[str, object]:
        """Return the manifest's descriptive fields.

        Args:
            imported: The run or bundle directory of each network that is not this run's.
        """
        provenance = self.provenance | read_provenances(imported)
        merged = merge_provenances(list(provenance.values()))
        imported_terms = [
            terms for source in imported.values() for terms in read_license_terms(source)
        ]
        terms = dict.fromkeys(
            [self.recipe.terms, *merged.terms, *self.inherited_terms, *imported_terms]
        )
        texts = format_training_data(provenance), self.recipe.training_data
        return {
            "name": self.name,
            "description": self.recipe.description,
            "training_data": " ".join(filter(None, texts)) or _NOT_RECORDED,
            "training_subjects": merged.subjects,
            "terms": " ".join(terms),
        }

    def add_stage(
        self, name: StageName, provenance: Provenance, initial_weights: Path | None
    ) -> Self:
        """Return the record with stage `name`, which started from that run or bundle, if any."""
        if initial_weights and get_weights_path(initial_weights, name).exists():
            provenance = merge_provenances([provenance, read_provenance(initial_weights, name)])
        return self.model_copy(update={"provenance": self.provenance | {name: provenance}})

    def write_json(self, run_directory: Path) -> None:
        """Write `run.json` atomically."""
        write_atomically(run_directory / _FILE_NAME, self.model_dump_json(indent=1).encode())

    @classmethod
    def read_json(cls, run_directory: Path) -> RunRecord:
        """Read `run.json`. Raises UserError if it is missing or invalid."""
        try:
            return cls.model_validate_json((run_directory / _FILE_NAME).read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(f"{run_directory} is not a run of `gaitway train`: {error}") from error


def read_training_subject_ids(*directories: Path) -> set[str]:
    """Return the training subject ids of these runs. A bundle or a new directory adds none."""
    records = (RunRecord.read_json(path) for path in directories if (path / _FILE_NAME).exists())
    return {subject_id for record in records for subject_id in record.trained_on}


def read_provenances(sources: Mapping[StageName, Path]) -> dict[StageName, Provenance]:
    """Read each stage's provenance from its run or bundle directory in `sources`."""
    return {stage: read_provenance(source, stage) for stage, source in sources.items()}


def read_provenance(source: Path, stage: StageName) -> Provenance:
    """Read the provenance of `stage` from the run or bundle directory `source`."""
    if (source / _FILE_NAME).exists():
        return RunRecord.read_json(source).provenance.get(
            stage, Provenance(sources=[_NOT_RECORDED])
        )
    manifest = Bundle.load_directory(source).manifest
    return Provenance(
        sources=[f"weights from the bundle {manifest.name} ({manifest.training_data})"],
        subjects=manifest.training_subjects if stage in IDENTITY_STAGES else [],
    )


def read_saved_provenances(run_directory: Path) -> dict[StageName, Provenance]:
    """Read the provenance of the networks that earlier commands left in `run_directory`."""
    return (
        RunRecord.read_json(run_directory).provenance
        if (run_directory / _FILE_NAME).exists()
        else {}
    )


def read_license_terms(source: Path) -> list[str]:
    """Read the license terms of the weights in the run or bundle directory `source`."""
    if not (source / _FILE_NAME).exists():
        manifest = Bundle.load_directory(source).manifest
        return [f"It holds weights from {manifest.name}, whose terms are: {manifest.terms}"]
    record = RunRecord.read_json(source)
    own_terms = f"It holds weights from {record.name}, whose terms are: {record.recipe.terms}"
    return [own_terms, *record.inherited_terms]
