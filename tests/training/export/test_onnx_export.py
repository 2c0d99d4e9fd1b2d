import numpy as np
import onnx
import pytest
import torch

from gaitway_models.bundles.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.errors import UserError
from gaitway_models.inference.runtime import Runtime
from gaitway_training.export.bundle import gather_weights, write_bundle
from gaitway_training.export.onnx_export import export_onnx
from gaitway_training.networks.occlusion_detector import OcclusionDetector
from gaitway_training.networks.settings import DetectorNetwork
from gaitway_training.weights import load_network


@pytest.fixture(scope="module")
def gait_model():
    return export_onnx(load_network(DEFAULT_BUNDLE, "gait"))


@pytest.mark.parametrize(("force_gpu_code_path", "tolerance"), [(False, 1e-4), (True, 0.03)])
def test_export_onnx_shipped_weights_reproduce_shipped_model(
    gait_model, force_gpu_code_path, tolerance
):
    shipped = Runtime("cpu", 1).load_model("gait", DEFAULT_BUNDLE / "gait.onnx")
    exported = Runtime("cpu", 1, force_gpu_code_path).load_model("gait", gait_model)
    rng = np.random.default_rng(0)
    for clip_count, frame_count in ((1, 3), (2, 40)):
        inputs = {
            "frames": rng.integers(256, size=(clip_count, frame_count, 64, 64), dtype=np.uint8),
            "occlusion": rng.random((clip_count, 2, 64), np.float32),
        }
        actual, expected = (model.run_batch(inputs)["embedding"] for model in (exported, shipped))
        np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_export_onnx_model_contains_no_source_paths(gait_model):
    assert b"gaitway_training" not in gait_model
    assert b"site-packages" not in gait_model
    assert not any(node.metadata_props for node in onnx.load_from_string(gait_model).graph.node)


def test_export_onnx_outputs_that_differ_from_pytorch_raise():
    class DivergingDetector(OcclusionDetector):
        def forward(self, frames):
            feature, logits = super().forward(frames)
            return feature + float(torch.compiler.is_exporting()), logits

    with pytest.raises(UserError, match="disagree on feature"):
        export_onnx(DivergingDetector(DetectorNetwork(layers=1)).eval())


def test_write_bundle_networks_from_a_bundle_keep_its_id(tmp_path):
    gather_weights(tmp_path, DEFAULT_BUNDLE)
    metadata = dict.fromkeys(("name", "description", "training_data", "terms"), "")
    assert write_bundle(tmp_path, metadata).id == Bundle.load_directory().id
