"""`dataset.json`: the name and terms of a dataset, which bundles trained on it record."""

from pathlib import Path

from gaitway_models.bundles.manifest import FrozenModel
from gaitway_models.errors import UserError

DESCRIPTION_FILE = "dataset.json"


class DatasetDescription(FrozenModel):
    name: str
    terms: str | None = None


def read_description(root: Path) -> DatasetDescription:
    """Read `root`'s description. Without the file, the name is that of the directory."""
    path = root / DESCRIPTION_FILE
    if not path.exists():
        return DatasetDescription(name=f"the directory {root.resolve().name}")
    try:
        return DatasetDescription.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(
            f'{path} must be a JSON object with the string "name" and, optionally, "terms": {error}'
        ) from error
