"""Writes a scene in the video and frame directory formats of cameras, phones and editors.

Each value of `VIDEO_FORMATS` and `FRAME_FORMATS` takes a scene and a directory, and returns the
path that it wrote.
"""

from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, partial

import av
import cv2
import numpy as np
from av.stream import Disposition
from PIL import ExifTags, Image

from gaitway_models.synthetic import render_frames

_ENCODER_OPTIONS = {
    "libx264": {"crf": "20", "preset": "veryfast"},
    "libx265": {"crf": "20", "preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
    "libvpx-vp9": {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "8"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
}
_SAMPLE_RATE = 48_000
_TIME_BASE = Fraction(1, 90_000)
_BT709, _BT2020, _HLG = 1, 9, 18  # FFmpeg enum values


@lru_cache(maxsize=2)
def render_scene_images(scene):
    return list(render_frames(scene))


def write_scene_video(
    scene,
    directory,
    name="walk.mp4",
    codec="libx264",
    *,
    fps=25,
    transform_images=lambda images: images,
    keep_frame=lambda index: True,
    first_frame=0,
    get_timestamp=None,
    rotation=0,
    mirrored=False,
    options=None,
    muxer_options=None,
    stream_factories=(),
    **settings,
):
    """Encode `scene` to `directory / name` and return that path.

    Args:
        transform_images: Maps the list of rendered images to the list that is encoded.
        keep_frame: Takes a frame index, and returns False to drop that frame.
        get_timestamp: Maps a frame index to its timestamp in seconds.
        stream_factories: Each adds a stream to the container and returns a function that writes it.
        settings: Attributes to set on the encoder.
    """
    images = transform_images(
        render_scene_images(replace(scene, shot=replace(scene.shot, fps=fps)))
    )
    height, width = images[0].shape[:2]
    rate = Fraction(len(images), round(scene.shot.seconds * fps)) * Fraction(fps)
    settings = {"width": width, "height": height, "pix_fmt": "yuv420p", **settings}
    if codec not in ("libx264", "libx265", "libvpx-vp9"):
        settings["bit_rate"] = 4_000_000
    with av.open(directory / name, "w", container_options=muxer_options) as container:
        stream_writers = [add_stream(container) for add_stream in stream_factories]
        stream = container.add_stream(
            codec,
            rate=rate.limit_denominator(1001),
            options={**_ENCODER_OPTIONS.get(codec, {}), **(options or {})},
        )
        encoder = stream.cctx
        for setting, value in {**settings, "thread_count": 1}.items():
            setattr(encoder, setting, value)
        if get_timestamp:
            encoder.time_base, encoder.max_b_frames = _TIME_BASE, 0
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for index, image in enumerate(images):
            if keep_frame(index):
                frame = _convert_frame(image, encoder)
                frame.pts, frame.time_base = first_frame + index, 1 / encoder.framerate
                if get_timestamp:
                    frame.pts = round(get_timestamp(index) / _TIME_BASE)
                    frame.time_base = _TIME_BASE
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
        for write_stream in stream_writers:
            write_stream(scene)
    return directory / name


def _convert_frame(image, encoder):
    """Convert an RGB image to the encoder's size, pixel format and color matrix."""
    untagged = "ITU709" if encoder.height >= 720 else "ITU601"
    matrix = {_BT709: "ITU709", _BT2020: "BT2020"}.get(encoder.colorspace, untagged)
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(image)).reformat(
        encoder.width,
        encoder.height,
        encoder.pix_fmt,
        dst_colorspace=matrix,
        dst_color_range="JPEG" if encoder.pix_fmt.startswith(("yuvj", "bgr", "rgb")) else "MPEG",
        threads=1,
    )


def _map_images(transform):
    return lambda images: [transform(image) for image in images]


def _interlace_images(images):
    """Interlace pairs of images: even rows from the first, odd rows from the second."""
    frames = [image.copy() for image in images[:-1:2]]
    for frame, second_field in zip(frames, images[1::2], strict=True):
        frame[1::2] = second_field[1::2]
    return frames


def _add_audio(container):
    """Add an audio stream that ends one second after the video."""
    stream = container.add_stream("aac", rate=_SAMPLE_RATE, layout="mono")

    def write_stream(scene):
        silence = np.zeros((1, round((scene.shot.seconds + 1) * _SAMPLE_RATE)), np.float32)
        frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
        frame.sample_rate, frame.pts = _SAMPLE_RATE, 0
        container.mux([*stream.encode(frame), *stream.encode()])

    return write_stream


def _add_cover_art(container):
    """Add an attached image that is larger than the video."""
    stream = container.add_stream("png", width=800, height=800, pix_fmt="rgb24")
    stream.disposition = Disposition.attached_pic
    cover = av.VideoFrame.from_ndarray(np.zeros((800, 800, 3), np.uint8))
    return lambda _: container.mux([*stream.encode(cover), *stream.encode()])


def _add_title(container):
    container.metadata["title"] = "Entr?e"
    return lambda _: None


def _write_latin1_title(scene, directory):
    path = write_scene_video(scene, directory, "walk.avi", "mpeg4", stream_factories=[_add_title])
    path.write_bytes(path.read_bytes().replace(b"Entr?e", "Entrée".encode("latin-1")))
    return path


def _write_anamorphic(scene, directory):
    settings = {"width": scene.width // 2, "sample_aspect_ratio": Fraction(2)}
    return write_scene_video(scene, directory, **settings)


def _write_4k(scene, directory):
    width = round(2160 * scene.width / scene.height / 2) * 2
    return write_scene_video(
        scene, directory, width=width, height=2160, options={"preset": "ultrafast"}
    )


def _write_gif(scene, directory):
    first, *rest = (Image.fromarray(p).quantize(method=2) for p in render_scene_images(scene))
    first.save(directory / "walk.gif", save_all=True, append_images=rest, duration=40, loop=0)
    return directory / "walk.gif"


def write_two_parts(scene, directory, name, **second_part_options):
    """Write a stream whose second half is encoded separately, with `second_part_options`."""
    middle = len(scene.shot.compute_timestamps()) // 2
    first = write_scene_video(
        scene, directory, name, keep_frame=lambda index: index < middle
    ).read_bytes()
    path = write_scene_video(
        scene, directory, name, keep_frame=lambda index: index >= middle, **second_part_options
    )
    path.write_bytes(first + path.read_bytes())
    return path


def _write_resized_stream(scene, directory):
    return write_two_parts(scene, directory, "walk.h264", width=scene.height, height=scene.height)


def _write_clock_reset(scene, directory):
    return write_two_parts(
        scene, directory, "walk.ts", first_frame=-(len(scene.shot.compute_timestamps()) // 2)
    )


def write_mjpeg(scene, directory, part_header="", prefix=b"", fps=25):
    """Write JPEG images in sequence, each after `part_header` formatted with length and seconds."""
    parts = [prefix]
    for index, image in enumerate(
        render_scene_images(replace(scene, shot=replace(scene.shot, fps=fps)))
    ):
        jpeg = cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()
        header = part_header.format(length=len(jpeg), seconds=1.8e9 + index / fps)
        parts += [header.encode(), jpeg]
    (path := directory / "walk.mjpg").write_bytes(b"".join(parts))
    return path


def _make_writer(*arguments, **options):
    return lambda scene, directory: write_scene_video(scene, directory, *arguments, **options)


def _make_rotated_writer(quarter_turns):
    return _make_writer(
        rotation=90 * quarter_turns,
        transform_images=_map_images(partial(np.rot90, k=-quarter_turns)),
    )


_INTERLACED = {
    "fps": 50,
    "transform_images": _interlace_images,
    "options": {"flags": "+ildct+ilme"},
}
_PART_HEADER = "\r\n--frame\r\nContent-Type: image/jpeg\r\n"
TIMESTAMPED_PART_HEADER = _PART_HEADER + "X-Timestamp: {seconds:.6f}\r\n\r\n"
_HTTP_HEADER = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n"

VIDEO_FORMATS = {
    "plain MP4": _make_writer(),
    "rotation flag 90": _make_rotated_writer(1),
    "rotation flag 180": _make_rotated_writer(2),
    "rotation flag 270": _make_rotated_writer(3),
    "mirror flag": _make_writer(mirrored=True, transform_images=_map_images(np.fliplr)),
    "10-bit HEVC": _make_writer("walk.mov", "libx265", pix_fmt="yuv420p10le"),
    "10-bit HEVC tagged HLG": _make_writer(
        "walk.mov",
        "libx265",
        pix_fmt="yuv420p10le",
        colorspace=_BT2020,
        color_primaries=_BT2020,
        color_trc=_HLG,
    ),
    "BT.709 colors": _make_writer(colorspace=_BT709),
    "variable frame rate": _make_writer(
        fps=60, keep_frame=lambda index: index % 20 < 8 or index % 4 == 3
    ),
    "fragmented MP4": _make_writer(
        options={"g": "5"}, muxer_options={"movflags": "frag_keyframe+empty_moov"}
    ),
    "MP4 with its index first": _make_writer(muxer_options={"movflags": "faststart"}),
    "WebM": _make_writer("walk.webm", "libvpx-vp9"),
    "live WebM, as browsers record": _make_writer(
        "walk.webm", "libvpx", muxer_options={"live": "1"}
    ),
    "MKV": _make_writer("walk.mkv"),
    "MKV that starts at one hour": _make_writer("walk.mkv", first_frame=90_000),
    "MPEG-TS": _make_writer("walk.ts", first_frame=90_000),
    "MPEG-PS": _make_writer("walk.mpg", "mpeg2video"),
    "raw H.264": _make_writer("walk.h264"),
    "raw H.264 at 10 fps": _make_writer("walk.h264", fps=10),
    "timestamps in bursts": _make_writer(get_timestamp=lambda i: i // 6 * 0.24 + i % 6 * 0.001),
    "duplicate timestamps": _make_writer(
        "walk.mkv", get_timestamp=lambda i: i // 2 * 0.08 + i % 2 * 1e-4
    ),
    "clock jumps forward": _make_writer(get_timestamp=lambda i: i / 25 + 3600 * (i > 12)),
    "clock jumps back": _write_clock_reset,
    "33-bit timestamps wrap": _make_writer("walk.ts", first_frame=2**33 // 3600 - 10),
    "frame size changes": _write_resized_stream,
    "raw MJPEG": write_mjpeg,
    "multipart MJPEG": partial(
        write_mjpeg, part_header=_PART_HEADER + "Content-Length: {length}\r\n\r\n"
    ),
    "multipart MJPEG after HTTP headers": partial(
        write_mjpeg, part_header=_PART_HEADER + "\r\n", prefix=_HTTP_HEADER
    ),
    "FLV": _make_writer("walk.flv"),
    "WMV": _make_writer("walk.wmv", "wmv2"),
    "ProRes": _make_writer("walk.mov", "prores", pix_fmt="yuv422p10le"),
    "MJPEG AVI": _make_writer("walk.avi", "mjpeg", pix_fmt="yuvj420p"),
    "uncompressed AVI": _make_writer("walk.avi", "rawvideo", pix_fmt="bgr24"),
    "H.264 AVI": _make_writer("walk.avi"),
    "AVI with a Latin-1 title": _write_latin1_title,
    "GIF": _write_gif,
    "interlaced H.264": _make_writer("walk.mts", **_INTERLACED),
    "interlaced MPEG-2": _make_writer("walk.ts", "mpeg2video", **_INTERLACED),
    "non-square pixels": _write_anamorphic,
    "7 fps": _make_writer(fps=7),
    "29.97 fps": _make_writer(fps=30_000 / 1001),
    "120 fps": _make_writer(fps=120),
    "4K": _write_4k,
    "with sound": _make_writer(stream_factories=[_add_audio]),
    "MKV with sound": _make_writer("walk.mkv", stream_factories=[_add_audio]),
    "with cover art": _make_writer(stream_factories=[_add_cover_art]),
    "non-ASCII name": _make_writer("Zoë 歩く 100%.mp4"),
    "upper-case name": _make_writer("WALK.MP4"),
}


def write_frames(scene, directory, names=("{:04d}.jpg",), transform=lambda image: image, **options):
    """Save one image per frame, cycling through the patterns in `names`. `options` go to Pillow."""
    directory = directory / "frames"
    directory.mkdir()
    for index, image in enumerate(render_scene_images(scene)):
        name = names[index % len(names)].format(index + 1)
        transform(Image.fromarray(image)).save(directory / name, quality=90, **options)
    return directory


def _write_frames_with_other_files(scene, directory):
    directory = write_frames(scene, directory)
    for name in ("Thumbs.db", ".DS_Store", "._0001.jpg", "notes.txt"):
        (directory / name).write_bytes(b"\x00\x05\x16\x07 not an image")
    return directory


def _write_exif_rotated_frames(scene, directory):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotate = partial(Image.Image.transpose, method=Image.Transpose.ROTATE_90)
    names = "{:04d}.jpg", "{:04d}.png", "{:04d}.webp", "{:04d}.tif"
    return write_frames(scene, directory, names, rotate, exif=exif)


def _convert_to_16_bit(image):
    return Image.fromarray(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2GRAY) * np.uint16(257))


FRAME_FORMATS = {
    "JPEG frames": write_frames,
    "unpadded numbers": partial(write_frames, names=["frame{}.jpg"]),
    "mixed extensions": partial(
        write_frames, names=["{}.JPG", "{}.png", "{}.jpeg", "{}.bmp", "{}.webp", "{}.tiff"]
    ),
    "stray files": _write_frames_with_other_files,
    "EXIF orientation": _write_exif_rotated_frames,
    "RGBA frames": partial(write_frames, names=["{}.png"], transform=lambda i: i.convert("RGBA")),
    "16-bit gray frames": partial(write_frames, names=["{}.png"], transform=_convert_to_16_bit),
}
