"""Parse the `--people` option."""

from collections.abc import Sequence

from natsort import natsorted

from gaitway_models.errors import UserError


def select_subjects(expression: str, subject_ids: Sequence[str]) -> list[str]:
    """Return the `subject_ids` that `expression` selects, in natural order.

    Args:
        expression: "all", or comma-separated ids and inclusive ranges, such as "051-074,080".
    """
    sorted_ids = natsorted(set(subject_ids))
    if expression == "all":
        return sorted_ids
    indices = {subject_id: index for index, subject_id in enumerate(sorted_ids)}
    selected: set[str] = set()
    for item in filter(None, map(str.strip, expression.split(","))):
        bounds = [item] if item in indices else [bound.strip() for bound in item.split("-")]
        if len(bounds) > 2 or not all(bound in indices for bound in bounds):
            raise UserError(
                f"--people has {item!r}, which is neither a subject directory nor a range between "
                f"two. The directories range from {sorted_ids[0]!r} to {sorted_ids[-1]!r}."
            )
        first, last = sorted((indices[bounds[0]], indices[bounds[-1]]))
        selected.update(sorted_ids[first : last + 1])
    if not selected:
        raise UserError("--people is empty. Give directory names, a range such as 051-074, or all.")
    return natsorted(selected)
