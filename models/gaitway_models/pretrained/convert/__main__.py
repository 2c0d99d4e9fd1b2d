"""Convert the published weights. Arguments: DETR's file, BlazePose's file, an output directory."""

import sys
from pathlib import Path

import onnx

from gaitway_models.pretrained.cache import CPU_DETECTOR_FILE, DETECTOR_FILE, SEGMENTER_FILE
from gaitway_models.pretrained.convert.blazepose import convert_blazepose
from gaitway_models.pretrained.convert.detr import convert_detr
from gaitway_models.pretrained.convert.quantization import quantize_detector


def convert_models(detr: Path, blazepose: Path, output_directory: Path) -> None:
    onnx.save(convert_blazepose(blazepose), output_directory / SEGMENTER_FILE)
    onnx.save(convert_detr(detr), output_directory / DETECTOR_FILE)
    quantize_detector(output_directory / DETECTOR_FILE, output_directory / CPU_DETECTOR_FILE)


if __name__ == "__main__":
    convert_models(*map(Path, sys.argv[1:]))
