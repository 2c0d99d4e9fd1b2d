"""What each network was trained on, derived from the data that its run read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import Field

from gaitway_models.bundles.manifest import FrozenModel, TrainingSubject
from gaitway_training.data import Dataset
from gaitway_training.data.description import DatasetDescription, read_description
from gaitway_training.data.fingerprints import SequenceSummary, summarize_subjects
from gaitway_training.networks.resnet18 import IMAGENET_CREDIT
from gaitway_training.recipe import BranchStage, Recipe, Stage, StageName

# The occlusion detector and the locator learn no identity, so their subjects may be calibrated on.
IDENTITY_STAGES: tuple[StageName, ...] = ("gait", "rgb")


class Provenance(FrozenModel):
    """One network's training data, including that of the weights that it started from."""

    sources: list[str]
    terms: list[str] = Field(default_factory=list)
    subjects: list[TrainingSubject] = Field(default_factory=list)


@dataclass(frozen=True)
class TrainingData:
    """The readable sequences of a dataset's training partition, by subject id."""

    description: DatasetDescription
    subjects: dict[str, list[SequenceSummary]]

    @classmethod
    def scan_dataset(cls, dataset: Dataset) -> Self:
        """Read and fingerprint each training sequence of `dataset`."""
        description, subject_ids = read_description(dataset.root), set(dataset.train_subjects)
        sequences = [sequence for sequence in dataset.walks if sequence.subject in subject_ids]
        return cls(description, summarize_subjects(sequences))

    @property
    def color_subjects(self) -> frozenset[str]:
        return frozenset(
            subject_id
            for subject_id, sequences in self.subjects.items()
            if any(sequence.has_color for sequence in sequences)
        )

    def adapt_recipe(self, recipe: Recipe, subject_ids: Sequence[str]) -> Recipe:
        """Make a partly synthetic rgb stage fully synthetic, if under two subjects have color."""
        stage = recipe.rgb
        if not (stage and _uses_synthetic_data(stage)):
            return recipe
        if len(self.color_subjects.intersection(subject_ids)) >= 2:
            return recipe
        sampling = stage.sampling.model_copy(update={"synthetic_batches": 1, "synthetic_people": 1})
        return recipe.model_copy(update={"rgb": stage.model_copy(update={"sampling": sampling})})

    def describe_stage(
        self, name: StageName, stage: Stage, subject_ids: Sequence[str]
    ) -> Provenance:
        """Describe what `stage` reads when it trains on `subject_ids`."""
        sources, terms, subjects = [], [], []
        if stage.sampling.needs_data:
            groups = (self.subjects.get(subject_id, []) for subject_id in subject_ids)
            fingerprints = [
                [sequence.fingerprint for sequence in group if sequence.has_color or name != "rgb"]
                for group in groups
            ]
            subjects = [TrainingSubject(fingerprints=values) for values in fingerprints if values]
            sources.append(
                f"{sum(map(len, fingerprints)):,} sequences of {len(subjects):,} subjects "
                f"from {self.description.name}"
            )
            terms = [self.description.terms] if self.description.terms else []
        if _uses_synthetic_data(stage):
            sources.append("Gaitway's synthetic walkers")
        if isinstance(stage, BranchStage) and stage.network.imagenet:
            sources.append(IMAGENET_CREDIT)
        return Provenance(
            sources=sources, terms=terms, subjects=subjects if name in IDENTITY_STAGES else []
        )


def merge_provenances(provenances: Sequence[Provenance]) -> Provenance:
    """Concatenate `provenances`, without duplicates."""
    subjects = {
        tuple(subject.fingerprints): subject for item in provenances for subject in item.subjects
    }
    return Provenance(
        sources=list(dict.fromkeys(source for item in provenances for source in item.sources)),
        terms=list(dict.fromkeys(terms for item in provenances for terms in item.terms)),
        subjects=list(subjects.values()),
    )


def format_training_data(provenances: Mapping[StageName, Provenance]) -> str:
    """Write one sentence for each group of stages that have the same sources."""
    groups = defaultdict(list)
    for name, provenance in provenances.items():
        groups["; ".join(provenance.sources)].append(name)
    return " ".join(f"{', '.join(names)}: {sources}." for sources, names in groups.items())


def _uses_synthetic_data(stage: Stage) -> bool:
    return min(stage.sampling.synthetic_batches, stage.sampling.synthetic_people) > 0
