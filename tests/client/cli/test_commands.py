"""The command line, against a real server."""

import json
import os
import subprocess
import sys

import pytest

from gaitway import DecisionLimit
from gaitway.cli.main import COMMAND_GROUPS
from gaitway.v1 import recognition_pb2
from testing.clips import ALICE, BOB, DAVE
from tests.client.helpers import reserve_unreachable_address, run_proxy, write_masks


@pytest.fixture
def masks(tmp_path):
    """For each subject, the command-line arguments for its mask sequence."""
    subjects = ALICE, BOB, DAVE
    return {p: (write_masks(tmp_path / f"walk{p}", p), "--silhouettes") for p in subjects}


def test_recognition_commands_exit_code_distinguishes_match_from_non_match(cli, masks):
    assert cli("enroll", "alice", *masks[ALICE]).out.startswith("Enrolled: alice")
    assert cli("enroll", "bob", *masks[BOB]).code == 0

    code, out, _ = cli("verify", "alice", *masks[ALICE])
    assert (code, out.splitlines()[0]) == (0, "Match: alice")
    code, out, _ = cli("verify", "alice", *masks[BOB], "--json")
    assert (code, json.loads(out)["is_match"]) == (1, False)

    code, out, _ = cli("identify", *masks[BOB])
    _, _, best, second = out.splitlines()
    assert (code, "match: bob" in best, second.split()[0]) == (0, True, "alice")
    code, out, _ = cli("identify", *masks[DAVE], "--top", 1, "--json")
    (track,) = json.loads(out)["tracks"]
    assert (code, track["match"], len(track["candidates"])) == (1, None, 1)


@pytest.mark.parametrize("rate", ["0.005", "0.5%", "0.5 %", "5e-3"])
def test_verify_error_rate_accepts_fraction_or_percentage(cli, masks, rate):
    cli("enroll", "alice", *masks[ALICE])
    out = cli("verify", "alice", *masks[ALICE], "--error-rate", rate, "--json").out
    assert json.loads(out)["decision"]["error_rate"] == 0.005


def test_identify_unusable_track_exits_with_unusable_media(cli, masks):
    cli("enroll", "alice", *masks[ALICE])
    code, out, err = cli("identify", *masks[ALICE], "--fps", 100)
    assert (code, "unusable: too short" in out, err.startswith("Track 1:")) == (3, True, True)


def test_embed_saves_private_templates_that_identify_accepts(cli, masks, tmp_path):
    cli("enroll", "alice", *masks[ALICE])
    embed_command = "embed", *masks[ALICE], "--out", tmp_path / "out"
    (track,) = json.loads(cli(*embed_command, "--json").out)["tracks"]
    (file,) = (tmp_path / "out").iterdir()
    assert (track["template"], file.stat().st_mode & 0o777) == (str(file), 0o600)
    assert "match: alice" in cli("identify", file).out
    assert (cli(*embed_command).code, cli(*embed_command, "--overwrite").code) == (2, 0)


def test_gallery_commands_list_show_and_delete_records(cli, masks, gallery):
    attribute_options = "--consent", "form 7", "--expires", "90d", "--metadata", "site=a=b"
    cli("enroll", "alice", masks[ALICE][0], *masks[DAVE], *attribute_options)
    cli("enroll", "bob", *masks[BOB])
    first, _ = json.loads(cli("templates", "list", "alice", "--json").out)
    assert (first["consent_reference"], first["metadata"]) == ("form 7", {"site": "a=b"})
    assert first["expire_time"] > first["create_time"]
    assert "form 7" in cli("templates", "show", first["template_id"]).out
    assert first["template_id"] in cli("templates", "list").out
    assert "first 1" in cli("subjects", "list", "--limit", 1).err
    assert gallery in cli("galleries", "list").out

    assert cli("templates", "delete", first["template_id"]).code == 0
    assert json.loads(cli("subjects", "show", "alice", "--json").out)["template_count"] == 1
    assert cli("subjects", "delete", "bob").code == 0
    assert cli("galleries", "delete", gallery).code == 2
    assert json.loads(cli("galleries", "show", "--json").out)["subject_count"] == 1
    assert cli("galleries", "delete", gallery, "--yes").code == 0
    assert cli("subjects", "list").code == 4


@pytest.mark.parametrize("resource", ["subjects", "templates", "galleries"])
def test_delete_on_a_terminal_requires_confirmation(cli, masks, gallery, monkeypatch, resource):
    def enroll_target():
        (result,) = json.loads(cli("enroll", "alice", *masks[ALICE], "--json").out)["walks"]
        template_id = result["enrolment"]["template"]["template_id"]
        return {"subjects": "alice", "templates": template_id, "galleries": gallery}[resource]

    controller, terminal = os.openpty()
    with os.fdopen(controller, "wb", buffering=0) as keyboard, os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        target = enroll_target()
        keyboard.write(b"\n")
        code, _, err = cli(resource, "delete", target)
        assert (code, "cannot be undone" in err, "Nothing was erased" in err) == (2, True, True)
        assert cli("subjects", "show", "alice").code == 0

        keyboard.write(b"y\n")
        assert cli(resource, "delete", target).code == 0
        assert cli("subjects", "show", "alice").code == 4
        code, _, err = cli(resource, "delete", enroll_target(), "--yes")
        assert (code, err) == (0, "")


@pytest.mark.parametrize("limit", list(DecisionLimit)[2:])
def test_verify_no_match_reports_the_decision_limit(cli, service, masks, limit):
    def respond_with_limit(context, forward_call):
        decision = {"limited_by": f"DECISION_LIMIT_{limit}"}
        return recognition_pb2.VerifyResponse(decision=decision).SerializeToString()

    with run_proxy(service, respond_with_limit, respond_with_limit) as server:
        command = "verify", "alice", *masks[ALICE], "--server", server.address
        assert f"limited by {limit.lower().replace('_', ' ')}: " in cli(*command).err
        result = json.loads(cli(*command, "--modalities", "gait, RGB", "--json").out)
    assert result["decision"]["limited_by"] == limit
    requests = [recognition_pb2.VerifyRequest.FromString(call[2][0]) for call in server.calls]
    both = [recognition_pb2.MODALITY_GAIT, recognition_pb2.MODALITY_RGB]
    assert [list(request.modalities) for request in requests] == [[], both]


def test_keys_lifecycle_is_enforced_and_audited(cli, masks, gallery):
    secret = cli("keys", "create", gallery, "--allow", "enroll, read", "-g", gallery).out.strip()
    assert cli("enroll", "alice", *masks[ALICE], "--api-key", secret).code == 0
    assert cli("identify", *masks[ALICE], "--api-key", secret).code == 5
    (key,) = [k for k in json.loads(cli("keys", "list", "--json").out) if k["name"] == gallery]
    log = cli("audit", "--key", key["key_id"], "--since", "1h").out.splitlines()
    assert [line.split()[-1] for line in log[2:]] == ["PERMISSION_DENIED", "OK"]
    assert cli("keys", "revoke", key["key_id"]).code == 0
    assert cli("info", "--api-key", secret).code == 5
    assert "max_seconds" in cli("info").out
    assert secret not in cli("keys", "list").out


def test_keys_create_gallery_with_comma_warns(cli):
    assert "repeat --gallery" in cli("keys", "create", "door", "--allow", "read", "-g", "a,b").err


def test_output_markup_and_control_characters_are_not_interpreted(cli, masks):
    name, consent_reference = "[bold]:smile: {0} %s [/red]", "\x1b[2Ja\nb"
    assert name in cli("enroll", name, *masks[ALICE], "--consent", consent_reference).out
    assert name in cli("subjects", "list").out
    assert f"match: {name}" in cli("identify", *masks[ALICE]).out
    (template,) = json.loads(cli("templates", "list", "--json").out)
    assert (template["subject_id"], template["consent_reference"]) == (name, consent_reference)
    assert r"\x1b[2Ja\nb" in cli("templates", "show", template["template_id"]).out
    assert r"\x1b[2Ja\nb" in cli("identify", consent_reference).err


@pytest.mark.parametrize(
    ("arguments", "code", "expected_text"),
    [
        ("enroll alice", 2, "SUBJECT and a PATH"),
        ("enroll alice gone.mp4", 2, "gone.mp4"),
        ("enroll alice empty.mp4 --expires 1/2/2099", 2, "YYYY-MM-DD"),
        ("enroll alice empty.mp4 --metadata site", 2, "KEY=VALUE"),
        ("enroll --from gone.csv", 2, "gone.csv"),
        ("embed empty.mp4", 3, "empty"),
        ("embed empty.mp4 --silhouettes", 3, "empty"),
        ("embed empty.mp4 --pixel-aspect 4:0", 2, "not a ratio"),
        ("identify empty.mp4 --modalities rgb", 2, "must include gait"),
        ("verify alice empty.mp4 --modalities gait,face", 2, "Choose from gait, rgb"),
        ("identify empty.mp4 --top 99999999999", 2, "range"),
        ("identify empty.mp4 --top five", 2, "--top"),
        ("identify empty.mp4 --error-rate 0,01", 2, "1%"),
        ("subjects show nobody", 4, "gallery"),
        ("keys create door --allow open", 2, "Choose from"),
        ("info --server http://localhost", 2, "HOST:PORT"),
        ("info --timeout nan", 2, "timeout"),
        ("identfy", 2, "identify"),
        ("--gallery staff subjects list", 2, "command first"),
    ],
)
def test_cli_invalid_input_prints_message_and_exit_code(
    cli, tmp_path, monkeypatch, arguments, code, expected_text
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.mp4").touch()
    result = cli(*arguments.split())
    assert (result.code, result.out) == (code, "")
    assert expected_text in result.err


def test_cli_json_option_prints_error_as_json(run_command):
    with reserve_unreachable_address() as unreachable_address:
        code, out, _ = run_command(
            "health", "--server", unreachable_address, "--timeout", 0.5, "--json"
        )
    error = json.loads(out)["error"]
    assert code == 6
    assert error["reason"] == error["code"] in ("UNAVAILABLE", "DEADLINE_EXCEEDED")


@pytest.mark.parametrize("name", COMMAND_GROUPS[0].summaries)
def test_cli_every_command_has_help(run_command, name):
    code, out, _ = run_command(name, "-h")
    assert (code, f"gaitway {name}" in out) == (0, True)


IMPORT_CHECK_SCRIPT = """
import sys
from importlib import import_module

def get_loaded_packages():
    return {name.partition(".")[0] for name in sys.modules}

import gaitway.cli.main
sys.argv = ["gaitway", "--help"]
try:
    gaitway.cli.main.main()
except SystemExit:
    assert "grpc" not in get_loaded_packages()
from gaitway import *
for name in gaitway.cli.main.COMMAND_GROUPS[0].summaries:
    import_module(f"gaitway.cli.commands.{name}")
heavy = "numpy PIL av cv2 faiss onnxruntime torch scipy sqlalchemy gaitway_models gaitway_server"
sys.exit(", ".join(get_loaded_packages() & set(heavy.split())) or None)
"""


def test_cli_import_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-c", IMPORT_CHECK_SCRIPT], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
