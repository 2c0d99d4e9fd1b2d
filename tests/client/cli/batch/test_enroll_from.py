"""`gaitway enroll --from`, with directory trees and with CSV files as spreadsheets export them."""

import json
import unicodedata
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import pytest

from gaitway import InvalidRequestError
from gaitway.cli.batch.csv_source import read_csv_items
from gaitway.cli.batch.directory_source import find_directory_items
from gaitway.cli.batch.item import EnrollmentItem
from gaitway.cli.times import parse_time
from testing.clips import ALICE, BOB, CAROL
from tests.client.helpers import write_masks

DEFAULTS = EnrollmentItem("", "", "staff")
CLEAN_CSV = (
    "subject,path,fps,expires\n"
    "José Müller,clips/josé.mp4,29.97,2099-03-04\n"
    '"O\'Brien, Zoë",clips/b.mp4,,2099-12-31\n'
    "007,clips/c.mp4,25,\n"
)
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";").replace("; Z", ", Z").replace("29.97", "29,97")
EXPORT_FORMATS = {
    "clean": CLEAN_CSV.encode(),
    "Excel's CSV UTF-8": CLEAN_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's CSV": CLEAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": SEMICOLON_CSV.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old Mac line ends": CLEAN_CSV.replace("\n", "\r").encode(),
    "semicolons and decimal commas": f"sep=;\n{SEMICOLON_CSV}".encode(),
    "title and blank rows": f'"Staff, 2099",,,\n,,,\n{CLEAN_CSV},,,\n\n# end\n'.encode(),
    "other headings": CLEAN_CSV.replace("subject,path", " Subject ID,File name ").encode(),
    "padded cells": CLEAN_CSV.replace(",clips", " , clips").replace("é M", "é\xa0M").encode(),
    "trailing separators": CLEAN_CSV.replace("\n", ",,\n").encode(),
    "concatenated files": CLEAN_CSV.replace("007", "subject,path,fps,expires\n007").encode(),
    "Windows paths": CLEAN_CSV.replace("/", "\\").encode(),
    "decomposed accents": CLEAN_CSV.replace("josé", unicodedata.normalize("NFD", "josé")).encode(),
    "zeros kept by a formula": CLEAN_CSV.replace("007", '="007"').encode(),
    "day first": CLEAN_CSV.replace("2099-03-04", "4.3.2099")
    .replace("2099-12-31", "31.12.2099")
    .encode(),
    "month first": CLEAN_CSV.replace("2099-03-04", "3/4/2099")
    .replace("2099-12-31", "12/31/2099")
    .encode(),
}


def parse_csv(directory, content, **options):
    file = directory / "people.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_csv_items(file, DEFAULTS, **options))


@pytest.mark.parametrize("export_format", EXPORT_FORMATS)
def test_read_csv_items_every_export_format_gives_the_same_items(tmp_path, export_format):
    (tmp_path / "clips").mkdir()
    clips = [tmp_path / "clips" / name for name in ("josé.mp4", "b.mp4", "c.mp4")]
    for clip in clips:
        clip.touch()
    items = parse_csv(tmp_path, EXPORT_FORMATS[export_format])
    assert [
        (item.subject_id, Path(item.path), item.fps, item.expire_time, item.fault) for item in items
    ] == [
        ("José Müller", clips[0], 29.97, datetime(2099, 3, 4).astimezone(), None),
        ("O'Brien, Zoë", clips[1], None, datetime(2099, 12, 31).astimezone(), None),
        ("007", clips[2], 25, None, None),
    ]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(
            (name, "utf-8")
            for name in ("É", "Иван", "李雷", "محمد", "Nguyễn Thị Đ.", "👩‍🎨 ✅ ±§¶")
        ),
        *((name, "cp1252") for name in ("É", "Åsa Öberg", "Françoise Œuvre", "Þórð Ægisson")),
        ("李雷", "utf-16"),
    ],
)
def test_read_csv_items_short_file_preserves_names(tmp_path, name, encoding):
    (item,) = parse_csv(tmp_path, f"subject,path\n{name},a.mp4\n".encode(encoding))
    assert item.subject_id == name


@pytest.mark.parametrize(
    ("name", "encoding"), [("Иван", "cp1251"), ("Łukasz", "cp1250"), ("山田太郎", "cp932")]
)
def test_read_csv_items_other_code_page_requires_encoding(tmp_path, name, encoding):
    content = f"subject,path\n{name},a.mp4\n".encode(encoding)
    with pytest.raises(InvalidRequestError, match="--encoding"):
        parse_csv(tmp_path, content)
    assert parse_csv(tmp_path, content, encoding=encoding)[0].subject_id == name


@pytest.mark.parametrize(
    ("header", "delimiter"),
    [
        ("subject;Notes, general;path", ";"),
        ("Name (last, first);notes;path", ";"),
        ("subject,in|out,path", ","),
        ('subject,"a; b; c; d",path', ","),
        ('subject|"Front\ndesk"|path', "|"),
        ("subject\tmanager's note\tpath", "\t"),
    ],
)
def test_read_csv_items_punctuation_in_header_keeps_the_delimiter(tmp_path, header, delimiter):
    (item,) = parse_csv(
        tmp_path, f'"Staff" list\n{header}\n{delimiter.join(["al", "x", "a.mp4"])}\n'
    )
    assert (item.subject_id, Path(item.path).name, item.fault) == ("al", "a.mp4", None)


def test_read_csv_items_optional_columns_are_parsed(tmp_path):
    (item,) = parse_csv(
        tmp_path, "Name,subject,video,Gallery,track,Consent\nAl,17,a.mp4,guests,2.0,f1"
    )
    assert (item.subject_id, item.gallery, item.track_id) == ("17", "guests", 2)
    assert (item.consent_reference, item.metadata) == ("f1", {"Name": "Al"})


@pytest.mark.parametrize(
    ("row", "expected_text"),
    [
        (",a.mp4", "no subject"),
        ("al", "no path"),
        ("1.23E+11,a.mp4", "spreadsheet"),
        ("#N/A,a.mp4", "spreadsheet"),
        ("Smith, Al,a.mp4,,x", "more cells"),
        ("al,a.mp4,01/02/2099", "YYYY-MM-DD"),
        ("al,a.mp4,47000", "YYYY-MM-DD"),
        ("al,a.mp4,,first", "not a number"),
    ],
)
def test_read_csv_items_invalid_row_is_reported_and_next_is_read(tmp_path, row, expected_text):
    invalid_item, valid_item = parse_csv(
        tmp_path, f"subject,path,expires,track\n\n{row}\nbob,b.mp4\n"
    )
    assert (invalid_item.line, valid_item.line, valid_item.fault) == (3, 4, None)
    assert expected_text in str(invalid_item.fault)


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (b"", "subject,path"),
        (b"al,a.mp4\n", "subject,path"),
        (b"subject;path;a, b, c, d\nal;a.mp4\n", "line 1: the header's delimiter"),
        (b"PK\x03\x04", "Save the list as CSV"),
        (b"id,name,path\n1,al,a.mp4\n", "both 'id' and 'name'"),
        (b'subject,path\n"al,a.mp4\nbob,b.mp4\n', "line 2"),
    ],
)
def test_read_csv_items_invalid_file_names_the_cause(tmp_path, content, expected_text):
    with pytest.raises(InvalidRequestError, match=expected_text):
        parse_csv(tmp_path, content)


def test_parse_time_accepts_only_unambiguous_values():
    assert parse_time("90d") == parse_time("90 days") == timedelta(days=90)
    assert parse_time("4 March 2099") == parse_time("2099/3/4") == datetime(2099, 3, 4).astimezone()
    assert parse_time("2099-03-04T05:00Z") == parse_time("2099-03-04 07:00+02:00")
    for invalid_text in ("March 2099", "13/01/30", "90", "2099-31-12", "2099-03-04 05:00 XYZ", ""):
        with pytest.raises(InvalidRequestError):
            parse_time(invalid_text)


def test_find_directory_items_finds_sequences_at_any_depth(tmp_path):
    files = ["al/2.MP4", "al/10.mov", "al/photo.jpg", "al/Thumbs.db", "al/._2.MP4", "al/day/x.gif"]
    files += [f"bo/{n}.png" for n in range(10)] + [f"cy/nm/090/{n}.jpg" for n in range(10)]
    files += ["di.mkv", "ed/photo.jpg", "README.txt", "__MACOSX/al/2.MP4"]
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "al" / "up").symlink_to(tmp_path)
    items = find_directory_items(tmp_path, DEFAULTS)
    assert [
        (item.subject_id, Path(item.path).relative_to(tmp_path), bool(item.fault)) for item in items
    ] == [
        ("al", Path("al/2.MP4"), False),
        ("al", Path("al/10.mov"), False),
        ("al", Path("al/day/x.gif"), False),
        ("bo", Path("bo"), False),
        ("cy", Path("cy/nm/090"), False),
        ("di", Path("di.mkv"), False),
        ("ed", Path("ed"), True),
    ]


def test_enroll_from_failed_item_continues_and_rerun_resumes(cli, tmp_path):
    write_masks(tmp_path / "a", ALICE)
    write_masks(tmp_path / "c", CAROL)
    (tmp_path / "people.csv").write_text("subject,path\nalice,a\nbob,b\ncarol,c\n")
    command = "enroll", "--from", tmp_path / "people.csv", "--silhouettes"
    code, out, _ = cli(*command, "--dry-run")
    assert (code, "line 3: There is no such file" in out) == (2, True)
    assert cli("subjects", "list").code == 4

    code, out, err = cli(*command)
    assert (code, out.splitlines()[-1]) == (2, "2 enrolled, 1 failed.")
    assert err.startswith("Not enrolled: line 3: bob")

    write_masks(tmp_path / "b", BOB)
    code, out, _ = cli(*command, "--json", "--jobs", 2)
    statuses = [item["status"] for item in json.loads(out)["walks"]]
    assert (code, statuses) == (0, ["already_enrolled", "enrolled", "already_enrolled"])
    assert len(json.loads(cli("templates", "list", "--json").out)) == 3


def test_enroll_from_rerun_keeps_erasures_and_attributes(cli, tmp_path):
    directory = write_masks(tmp_path / "people" / "alice", ALICE)
    command = "enroll", "--from", tmp_path / "people", "--silhouettes"
    assert cli(*command).code == 0
    assert "other attributes (expiry)" in cli(*command, "--expires", "90d").err

    cli("subjects", "delete", "alice")
    assert "--again" in cli(*command).err
    assert cli("subjects", "show", "alice").code == 4
    assert cli("enroll", "alice", directory, "--silhouettes").out.startswith("Enrolled")
    assert cli(*command, "--again").out.startswith("Already enrolled")
    assert cli(*command).out.startswith("Already enrolled")


@pytest.fixture
def enroll_alice(cli, tmp_path):
    """A function that reruns a completed enrollment command with additional options."""
    write_masks(tmp_path / "people" / "alice", ALICE)
    command = partial(cli, "enroll", "--from", tmp_path / "people", "--silhouettes")
    attribute_options = (
        "--fps",
        20,
        "--expires",
        "90d",
        "--consent",
        "form 7",
        "--metadata",
        "desk =Zoe\u0308",
    )
    assert command(*attribute_options).out.startswith("Enrolled")
    assert command(*attribute_options).out.startswith("Already enrolled")
    return command


def get_stored_attributes(cli):
    (stored,) = json.loads(cli("templates", "list", "--json").out)
    start, end = (datetime.fromisoformat(stored[key]) for key in ("create_time", "expire_time"))
    return {
        "frame rate": stored["frames"],
        "expiry": round((end - start) / timedelta(days=1)),
        "consent reference": stored["consent_reference"],
        "metadata": stored["metadata"]["desk"],
    }


@pytest.mark.parametrize(
    ("option", "value", "attribute", "expected"),
    [
        ("--fps", 25, "frame rate", 30),
        ("--expires", "30d", "expiry", 30),
        ("--expires", "365d", "expiry", 365),
        ("--consent", "form 8", "consent reference", "form 8"),
        ("--metadata", "desk=4", "metadata", "4"),
    ],
)
def test_enroll_from_changed_attribute_requires_replace(
    cli, enroll_alice, option, value, attribute, expected
):
    before = get_stored_attributes(cli)
    code, _, err = enroll_alice(option, value)
    assert (code, f"other attributes ({attribute})" in err, get_stored_attributes(cli)) == (
        2,
        True,
        before,
    )

    assert enroll_alice(option, value, "--replace").out.startswith("Replaced")
    assert get_stored_attributes(cli) == before | {attribute: expected} != before
    for options in ([], [option, value], [option, value, "--replace"]):
        assert enroll_alice(*options).out.startswith("Already enrolled")


def test_enroll_from_replace_is_atomic_and_keeps_erasures(cli, enroll_alice):
    before = get_stored_attributes(cli)
    assert enroll_alice("--replace", "--fps", 500).code == 3
    assert get_stored_attributes(cli) == before

    enroll_only_key = cli("keys", "create", "kiosk", "--allow", "enroll").out.strip()
    assert enroll_alice("--replace", "--fps", 25, "--api-key", enroll_only_key).code == 5
    assert enroll_alice("--replace", "--fps", 25).out.startswith("Replaced")
    assert get_stored_attributes(cli)["frame rate"] == 30

    cli("subjects", "delete", "alice")
    assert "--again" in enroll_alice("--replace", "--fps", 20).err
    assert cli("subjects", "show", "alice").code == 4


@pytest.mark.parametrize("operations", [["enroll"], ["enroll", "read"]])
def test_enroll_from_new_key_rerun_adds_no_template(cli, client, gallery, tmp_path, operations):
    write_masks(tmp_path / "alice", ALICE)
    write_masks(tmp_path / "bob", BOB)
    command = "enroll", "--from", tmp_path, "--silhouettes"
    assert cli(*command).code == 0
    client.delete_subject("bob", gallery=gallery)
    expected = list(client.list_templates(gallery=gallery))
    result = cli(*command, "--api-key", client.create_api_key("new", operations).secret)
    assert "1 already enrolled" in result.out and "--again" in result.err
    assert list(client.list_templates(gallery=gallery)) == expected


def test_enroll_from_invalid_key_stops_the_run(cli, tmp_path):
    for name in ("al", "bo", "cy"):
        (tmp_path / f"{name}.mp4").write_bytes(b"video")
    code, out, err = cli("enroll", "--from", tmp_path, "--api-key", "wrong")
    assert (code, out) == (5, "1 failed, 2 left.\n")
    assert "resume" in err
