import json

import pytest

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.errors import BundleError
from testing.tiny_bundle import write_tiny_bundle


@pytest.mark.parametrize("name", ["gait.onnx", "manifest.json"])
@pytest.mark.parametrize("defect", ["missing", "truncated"])
def test_load_bundle_missing_or_truncated_file_raises(tmp_path, name, defect):
    write_tiny_bundle(tmp_path)
    path = tmp_path / name
    path.unlink() if defect == "missing" else path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BundleError, match="missing or damaged"):
        Bundle.load_directory(tmp_path)


def test_load_bundle_newer_format_names_the_cause(tmp_path):
    write_tiny_bundle(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(BundleError, match="newer Gaitway"):
        Bundle.load_directory(tmp_path)


def test_bundle_id_depends_on_networks_not_name(tmp_path):
    first = write_tiny_bundle(tmp_path / "first")
    assert write_tiny_bundle(tmp_path / "renamed", name="other").id == first.id
    assert write_tiny_bundle(tmp_path / "retrained", seed=1).id != first.id


def test_default_bundle_is_complete_within_size_limit():
    bundle = Bundle.load_directory()
    assert set(bundle.manifest.get_network_files()) == {
        "gait",
        "rgb",
        "occlusion_detector",
        "locator",
    }
    assert bundle.manifest.gait.input.occlusion_frames != 0
    assert bundle.manifest.calibration.rgb is not None
    non_mated = bundle.manifest.calibration.gait
    assert non_mated.spreads == sorted(non_mated.spreads, reverse=True)
    assert len(list(bundle.directory.glob("weights/*.safetensors"))) == 4
    assert sum(path.stat().st_size for path in bundle.directory.rglob("*")) < 60e6
