"""Synthetic person crops in the layout of Market-1501."""

from PIL import Image

from gaitway_models.synthetic import compute_ground_truth_boxes, render_frames
from testing.clips import ALICE, BOB, create_walk_scene


def write_market_directory(root):
    """Write subjects 0002 and 0007 with two cameras each, one distractor and one junk box."""
    for name in ("bounding_box_train", "bounding_box_test", "query"):
        (root / name).mkdir(parents=True)
    training_directory = root / "bounding_box_train"
    for subject_id, walker_seed in (("0002", ALICE), ("0007", BOB)):
        for camera in (1, 2):
            scene = create_walk_scene(walker_seed, camera, seconds=0.04)
            box = compute_ground_truth_boxes(scene)[0][0]
            center, margin = box.left + box.width / 2, 0.27 * box.height
            edges = center - margin, box.top - 6, center + margin, box.top + box.height + 6
            crop = Image.fromarray(next(render_frames(scene))).crop(edges).resize((64, 128))
            crop.save(training_directory / f"{subject_id}_c{camera}s1_000451_03.jpg")
    for name in ("0000_c1s1_000151_01.jpg", "-1_c1s1_000401_03.jpg"):
        crop.save(training_directory / name)
    crop.save(root / "query" / "0001_c1s1_001051_00.jpg")
    (training_directory / "Thumbs.db").touch()
    return root
