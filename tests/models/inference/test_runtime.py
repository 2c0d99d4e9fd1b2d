import numpy as np
import onnx.parser
import pytest

from gaitway_models.inference.runtime import Runtime, build_providers, choose_device, confirm_device
from gaitway_models.inference.session import DeviceError

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
DOUBLER = onnx.parser.parse_model(
    """<ir_version: 9, opset_import: ["": 18]>
    doubler (float[N] x) => (float[N] y) { y = Add(x, x) }"""
).SerializeToString()


def test_load_model_from_bytes_or_file_records_device(tmp_path):
    (tmp_path / "doubler.onnx").write_bytes(DOUBLER)
    runtime = Runtime("cpu", threads=1)
    for name, source in {"bytes": DOUBLER, "file": tmp_path / "doubler.onnx"}.items():
        outputs = runtime.load_model(name, source).run_batch({"x": np.float32([1, 2])})
        assert outputs["y"].tolist() == [2, 4]
    assert runtime.devices == {"bytes": "cpu", "file": "cpu"}


@pytest.mark.parametrize(
    ("asked", "available", "chosen"),
    [
        ("auto", [CPU], "cpu"),
        ("auto", [TENSORRT, CUDA, CPU], "cuda"),
        ("cpu", [CUDA, CPU], "cpu"),
        ("tensorrt", [TENSORRT, CUDA, CPU], "tensorrt"),
    ],
)
def test_select_device_follows_available_providers(asked, available, chosen):
    assert choose_device(asked, available) == chosen


@pytest.mark.parametrize(("asked", "available"), [("cuda", [CPU]), ("tensorrt", [CUDA, CPU])])
def test_select_device_missing_provider_names_extra(asked, available):
    with pytest.raises(DeviceError, match=r"gaitway\[gpu\]"):
        choose_device(asked, available)


@pytest.mark.parametrize(("asked", "got"), [("cuda", [CPU]), ("tensorrt", [CUDA, CPU])])
def test_session_provider_fallback_raises(asked, got):
    with pytest.raises(DeviceError, match=f"{asked} did not start"):
        confirm_device(asked, got)


def load_on_gpu_path(name, graph):
    """A network on the CPU, run as a GPU would run it."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {graph}')
    return Runtime("cpu", threads=1, force_gpu_code_path=True).load_model(
        name, model.SerializeToString()
    )


@pytest.mark.parametrize(("declared", "batch"), [("N", 8), (1, 1), (3, 3)])
def test_gpu_model_pads_batches_and_returns_callers_rows(declared, batch):
    model = load_on_gpu_path(
        "body",
        f"""(float[{declared}, 2] x) => (float[{declared}, 2] y, float[{declared}, 2] size) {{
            y = Add(x, x)
            shape = Shape(x)
            both = Cast<to = 1>(shape)
            size = Expand(both, shape)
        }}""",
    )
    asked = [np.arange(2 * count, dtype=np.float32).reshape(-1, 2) + count for count in (1, 8, 19)]
    answers = [model.run_batch({"x": x}) for x in asked]
    for x, answer in zip(asked, answers, strict=True):
        assert answer["y"].tolist() == (2 * x).tolist()
        assert answer["size"].tolist() == [[batch, 2]] * len(x)
    assert [wait()["y"].tolist() for wait in model.submit_items(asked[2])] == (
        2 * asked[2]
    ).tolist()
    assert model.is_half


def test_gpu_model_half_precision_overflow_switches_to_single(caplog):
    model = load_on_gpu_path(  # half precision rounds 2049 to 2048
        "gait",
        "(float[N] x) => (float[N] y) <float c = {2049}> { gap = Sub(c, x) y = Reciprocal(gap) }",
    )
    assert model.run_batch({"x": np.float32([2046])})["y"].tolist() == [0.5]
    assert model.run_batch({"x": np.float32([2047, 2048])})["y"].tolist() == [0.5, 1]
    assert not model.is_half and "gait" in caplog.text


def test_model_start_concurrent_items_keep_their_outputs():
    model = Runtime("cpu", threads=2).load_model("body", DOUBLER, concurrency=2)
    waits = model.submit_items(np.arange(9, dtype=np.float32))
    assert [wait()["y"] for wait in waits] == list(range(0, 18, 2))


def test_tensorrt_cache_differs_by_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    first, again, retrained = (
        build_providers("tensorrt", model, half=True)[0][1]["trt_engine_cache_path"]
        for model in (b"weights", b"weights", b"others")
    )
    assert first == again != retrained
