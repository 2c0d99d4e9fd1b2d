"""Save and load networks. Runs and bundles both store them as `weights/STAGE.safetensors`."""

from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import nn

from gaitway_models.bundles.manifest import FrozenModel
from gaitway_models.errors import UserError
from gaitway_models.files import write_atomically
from gaitway_training.networks.branch import Branch
from gaitway_training.networks.locator import Locator
from gaitway_training.networks.occlusion_detector import OcclusionDetector
from gaitway_training.networks.settings import BranchNetwork, DetectorNetwork, LocatorNetwork
from gaitway_training.recipe import StageName


def build_network(stage: StageName, settings_json: str) -> nn.Module:
    """Build the untrained network of `stage` from its serialized settings."""
    match stage:
        case "detector":
            return OcclusionDetector(DetectorNetwork.model_validate_json(settings_json))
        case "locator":
            return Locator(LocatorNetwork.model_validate_json(settings_json))
        case "gait" | "rgb":
            return Branch(BranchNetwork.model_validate_json(settings_json), stage)


def get_weights_path(directory: Path, stage: StageName) -> Path:
    """Return the path of the weights of `stage` in a run or bundle directory."""
    return directory / "weights" / f"{stage}.safetensors"


def save_network(
    directory: Path, stage: StageName, network: nn.Module, settings: FrozenModel
) -> None:
    """Write the weights of `network` atomically, with `settings` in the file's metadata."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    data = save(tensors, metadata={"network": settings.model_dump_json()})
    write_atomically(get_weights_path(directory, stage), data)


def load_network(directory: Path, stage: StageName) -> nn.Module:
    """Load the network of `stage` from a run or bundle directory, in evaluation mode."""
    path = get_weights_path(directory, stage)
    try:
        with safe_open(path, "pt") as file:
            network = build_network(stage, (file.metadata() or {})["network"])
        network.load_state_dict(load_file(path))
    except (OSError, KeyError, RuntimeError, SafetensorError, ValidationError) as error:
        raise UserError(f"{directory} contains no usable {stage} weights: {error}") from error
    return network.eval()


def copy_weights_as_float16(source: Path, directory: Path, stage: StageName) -> None:
    """Copy the weights of `stage`, with tensors of over two dimensions converted to float16."""
    tensors = load_network(source, stage).state_dict()
    converted = {name: each.half() if each.ndim > 2 else each for name, each in tensors.items()}
    with safe_open(get_weights_path(source, stage), "pt") as file:
        write_atomically(get_weights_path(directory, stage), save(converted, file.metadata()))
