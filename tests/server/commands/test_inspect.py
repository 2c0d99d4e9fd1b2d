"""`gaitway inspect`: the command, and its page in Chromium."""

import shutil
import stat
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from gaitway_models.media import VideoOverrides
from gaitway_models.synthetic import Person, Scene, Shot, Walker, compute_ground_truth_boxes
from gaitway_server.commands.inspect import app
from gaitway_server.inspection import Inspector, compare_tracks
from gaitway_server.inspection.quality import check_tracks
from gaitway_server.settings import read_settings
from testing.clips import (
    ALICE,
    CAROL,
    create_walk_scene,
    encode_scene,
    render_empty_video,
    render_walk_masks,
    render_walk_video,
    render_wall_video,
)
from testing.video_formats import write_frames, write_scene_video

OFFLINE_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
WALKER_AND_BYSTANDER = Scene(
    (
        Person(Walker.from_seed(ALICE), right=0.8),
        Person(Walker.from_seed(CAROL), heading_offset=-70, right=-2.2, behind=1.5, standing=True),
    ),
    Shot(seconds=2),
    width=480,
)


def run_inspect(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write_file(path, data):
    path.write_bytes(data)
    return path


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on PATH, such as Debian's package chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS.split())


@pytest.fixture
def open_report(browser, tmp_path):
    """Runs the command and opens its page, which must load nothing else and log no error."""
    page, out, errors = browser.new_page(), tmp_path / "page.html", []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda r: r.url.startswith(("data:", out.as_uri())) or errors.append(r.url))

    def open_page(*arguments):
        result = run_inspect(*arguments, "--out", out)
        assert result.exit_code == 0, result.output
        assert stat.S_IMODE(out.stat().st_mode) == 0o600
        page.goto(out.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        return page

    yield open_page
    page.close()
    assert not errors


def test_inspect_page_overlays_tracks_and_shows_refusal(open_report, tmp_path):
    name = "<img src=x onerror=alert(1)> Zoë & co.mp4"
    page = open_report(write_file(tmp_path / name, encode_scene(WALKER_AND_BYSTANDER)))

    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator("article.refused")).to_contain_text("refused: standing still")
    expect(page.locator("article.usable .knees")).to_be_visible()
    assert page.evaluate("document.getAnimations().length") == 2  # silhouettes and color

    page.wait_for_function("() => document.querySelector('video').currentTime > 0")
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Time").fill("1.2")
    expect(page.locator("output")).to_have_text("1.2 s")
    overlay_box, video_box = (
        page.locator(name).bounding_box() for name in ("g.usable rect", "video")
    )
    expected_box, scale = (
        compute_ground_truth_boxes(WALKER_AND_BYSTANDER)[0][30],
        video_box["width"] / 480,
    )
    assert (overlay_box["x"] - video_box["x"]) / scale == pytest.approx(expected_box.left, abs=10)
    assert overlay_box["height"] / scale == pytest.approx(expected_box.height, abs=10)

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_inspect_against_compares_body_parts(open_report, tmp_path):
    clear = write_file(tmp_path / "clear.mp4", render_walk_video())
    page = open_report(
        clear, "--against", write_file(tmp_path / "wall.mp4", render_wall_video(shot_seed=1))
    )

    rows = page.locator(".comparison tr")
    expect(rows.filter(has_text="chest").locator("meter").first).to_be_visible()
    expect(rows.filter(has_text="feet")).to_contain_text("hidden")
    first, second = page.locator(".clip").all()
    assert first.bounding_box()["y"] == second.bounding_box()["y"]
    expect(first.locator(".advice")).to_contain_text("Nothing: this view suits")
    expect(second.locator(".advice")).to_contain_text("to show the legs")
    expect(second.locator(".intervals")).to_contain_text("Feet hidden")


def test_inspect_low_quality_clip_gives_hints(open_report, tmp_path):
    scene = create_walk_scene(seconds=1.2, height=160, body_fraction=0.5)

    page = open_report(write_frames(scene, tmp_path), "--fps", 12.5)

    expect(page.locator(".advice li")).to_contain_text(["Record 15 or more frames", "Zoom in"])


def test_inspect_empty_clip_shows_refusal(open_report, tmp_path):
    empty = write_file(tmp_path / "empty.mp4", render_empty_video())

    page = open_report(empty, "--against", empty)

    expect(page.locator(".comparison")).to_contain_text("Not compared")
    expect(page.locator(".advice").first).to_contain_text("Nobody was found")


@pytest.fixture
def masks(tmp_path):
    (directory := tmp_path / "masks").mkdir()
    for index, mask in enumerate(render_walk_masks()):
        Image.fromarray(mask).save(directory / f"{index}.png")
    return directory


def test_inspect_silhouettes_compare_without_video(open_report, masks):
    page = open_report(masks, "--silhouettes", "--against", masks)

    expect(page.locator(".comparison h2")).to_have_text("Match")
    expect(page.locator(".comparison td", has_text="1.00")).to_have_count(6)
    expect(page.locator("video")).to_have_count(0)


def test_inspect_zip_and_video_of_same_masks_match(masks, tmp_path):
    images = [np.dstack([mask] * 3) for mask in render_walk_masks()]
    mask_video = write_scene_video(create_walk_scene(), tmp_path, transform_images=lambda _: images)
    archive = shutil.make_archive(tmp_path / "masks", "zip", masks)

    result = run_inspect(
        mask_video, "--against", archive, "--silhouettes", "--out", tmp_path / "a.html"
    )

    assert result.output.count("1 of 1 tracks usable") == 2


def test_inspect_overrides_correct_a_video(tmp_path):
    scene, page = create_walk_scene(seconds=1.2), tmp_path / "page.html"
    path = write_scene_video(
        scene, tmp_path, transform_images=lambda images: [np.rot90(i[::2]) for i in images]
    )

    result = run_inspect(
        path, "--fps", 20, "--pixel-aspect", "2:1", "--rotation", 90, "--out", page
    )

    assert "1 of 1 tracks usable" in result.output
    assert "320 \N{MULTIPLICATION SIGN} 240 pixels, 1.5 s" in page.read_text()


def test_inspect_sideways_video_is_measured_upright(tmp_path):
    scene = create_walk_scene(seconds=1.6)
    path = write_scene_video(
        scene, tmp_path, fps=10, transform_images=lambda images: list(map(np.rot90, images))
    )

    result = Inspector(read_settings()).inspect_media(path, VideoOverrides(), are_silhouettes=False)

    values = {check.name: check.value for check in check_tracks(result)[1]}
    assert values["Direction"] == "across the picture"
    assert int(values["Height"].split()[0]) == pytest.approx(
        compute_ground_truth_boxes(scene)[0][20].height, abs=15
    )


def test_inspect_refusal_names_assumed_frame_rate(tmp_path):
    images = [np.dstack([mask] * 3) for mask in render_walk_masks()[:10]]
    path = write_scene_video(
        create_walk_scene(seconds=0.4), tmp_path, "masks.h264", transform_images=lambda _: images
    )

    run_inspect(path, "--silhouettes", "--out", page := tmp_path / "page.html")

    assert "25 fps was assumed" in page.read_text()


def test_inspect_walk_away_from_high_camera_has_visible_legs(tmp_path):
    scene = create_walk_scene(seconds=1.6, heading=180)
    scene = replace(scene, shot=replace(scene.shot, elevation=35, distance=3.5))

    run_inspect(write_scene_video(scene, tmp_path, fps=10), "--out", page := tmp_path / "page.html")

    text = page.read_text()
    assert "No part of the body was hidden" in text
    assert "to show the legs" not in text
    assert ">toward or away" in text


def test_inspect_existing_page_becomes_private(masks, tmp_path):
    write_file(out := tmp_path / "page.html", b"earlier").chmod(0o644)
    assert run_inspect(masks, "--silhouettes", "--out", out).exit_code == 0
    assert stat.S_IMODE(out.stat().st_mode) == 0o600


def test_compare_tracks_default_selects_longest_track(masks):
    inspector = Inspector(read_settings())
    result = inspector.inspect_media(masks, VideoOverrides(), are_silhouettes=True)
    (first,), inspected = result.tracks, result.usable_tracks[1]
    longer = replace(first, track_id=2, end_seconds=9)
    result = replace(result, tracks=[first, longer], usable_tracks={1: inspected, 2: inspected})
    assert compare_tracks(inspector, [result, result], (None, 1)).track_ids == (2, 1)


@pytest.mark.parametrize(
    ("arguments", "code", "expected"),
    [
        ("notes.txt --out page.html", 3, "notes.txt: The file is not a video"),
        ("notes.txt --out notes.txt", 2, "is not a page"),
        ("notes.txt --out absent/page.html", 2, "directory absent does not exist"),
        ("notes.txt --out page.html --fps 0", 2, "frame rate is given as 0"),
        ("notes.txt --out page.html --rotation 45", 2, "rotation is 45"),
        ("masks --out page.html --pixel-aspect 4:3", 2, "apply to a video only"),
        (". --out page.html", 2, "has no images"),
        ("masks --silhouettes --out page.html --against masks --track 3", 2, "Usable tracks: 1."),
    ],
)
def test_inspect_invalid_input_gives_message_and_no_page(
    arguments, code, expected, masks, monkeypatch
):
    monkeypatch.chdir(masks.parent)
    notes = write_file(masks.parent / "notes.txt", b"Not a video")

    result = run_inspect(*arguments.split())

    assert (result.exit_code, notes.read_text()) == (code, "Not a video")
    assert expected in result.output
    assert not (masks.parent / "page.html").exists()
