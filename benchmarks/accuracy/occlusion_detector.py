"""Classification accuracy of a bundle's occlusion detector on the paper's nine classes.

Each sequence gets one random occlusion and is realigned, as at inference. `--data` is any directory
that training can read: silhouettes, or samples from `gaitway prepare`.
"""

from dataclasses import replace

import numpy as np

from benchmarks.support import common
from gaitway.cli.terminal import print_message
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.inputs import select_frame_indices
from gaitway_models.inference.runtime import Runtime
from gaitway_models.occlusion.kinds import OcclusionKind
from gaitway_models.occlusion.synthetic import sample_occlusion
from gaitway_training.data import open_dataset
from gaitway_training.evaluation.subject_selection import select_subjects
from gaitway_training.training.occlusion import occlude_sample

_FRAMES_PER_SEQUENCE = 4


def main() -> None:
    parser = common.create_benchmark_parser(__doc__)
    common.add_data_options(parser)
    options = parser.parse_args()
    bundle, dataset = Bundle.load_directory(options.bundle), open_dataset(options.data)
    detector = Runtime().load_model(
        "detector", bundle.directory / bundle.manifest.occlusion_detector.name
    )
    all_ids = [sequence.subject for sequence in dataset.walks]
    default_ids = dataset.test_subjects or dataset.train_subjects
    subject_ids = select_subjects(
        options.people or "all", all_ids if options.people else default_ids
    )
    rng = np.random.default_rng(0)
    fraction = 0.02 if options.quick else options.probe_share
    frame_results, sequence_results = [], []
    for sequence in dataset.walks:
        if sequence.subject in subject_ids and rng.random() < fraction:
            sample, occlusion = replace(sequence.load(), color=None), sample_occlusion(rng)
            observed, _ = occlude_sample(
                sample.select_frames(select_frame_indices(len(sample), _FRAMES_PER_SEQUENCE)),
                occlusion,
            )
            logits = detector.run_batch({"frames": observed.silhouettes})["kind_logits"]
            label = list(OcclusionKind).index(occlusion.name)
            frame_results += list(logits.argmax(axis=1) == label)
            sequence_results.append(logits.mean(axis=0).argmax() == label)
    accuracy = {"frames": 100 * np.mean(frame_results), "walks": 100 * np.mean(sequence_results)}
    print_message(
        f"Accuracy on {len(sequence_results)} sequences of {len(subject_ids)} subjects: "
        f"{accuracy['frames']:.1f}% per frame, {accuracy['walks']:.1f}% per sequence "
        f"({_FRAMES_PER_SEQUENCE} frames each)."
    )
    common.write_json({"detector": accuracy}, options.json)


if __name__ == "__main__":
    main()
