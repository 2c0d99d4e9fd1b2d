"""Third-party models: downloaded from their publishers, verified, converted to ONNX and cached."""

from gaitway_models.pretrained.cache import fetch_models
from gaitway_models.pretrained.registry import ModelRegistry, ModelsError

__all__ = ["ModelRegistry", "ModelsError", "fetch_models"]
