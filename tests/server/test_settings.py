from pathlib import Path

import pytest
from typer.testing import CliRunner

from gaitway_models.errors import UserError
from gaitway_server.commands.serve import app
from gaitway_server.security.rate_limit import RateLimiter
from gaitway_server.settings import Settings, get_option_name, read_settings


def test_read_settings_option_overrides_environment(monkeypatch):
    variables = {"PORT": "7", "MAX_SECONDS": "8", "PRELOAD": "no", "BUNDLE": "", "SERVER": "x"}
    for name, value in variables.items():
        monkeypatch.setenv(f"GAITWAY_{name}", value)
    settings = read_settings(port="9", data_dir="~/gait")

    assert (settings.port, settings.preload, settings.bundle) == (9, False, None)
    assert settings.media_limits.max_seconds == 8
    assert settings.data_dir == Path.home() / "gait"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--port", "http"], "GAITWAY_PORT"),
        (["--device", "gpu"], "cuda"),
        (["--max-seconds", "nan"], "--max-seconds"),
        (["--tls-cert", "a.pem"], "--tls-key"),
        (["--tls-client-ca", "a.pem"], "--tls-cert"),
    ],
)
def test_serve_invalid_setting_names_the_option(options, expected):
    result = CliRunner().invoke(app, options)
    assert result.exit_code == 2
    assert expected in result.output


def test_read_settings_error_omits_secrets():
    with pytest.raises(UserError) as caught:
        read_settings(tls_key="a", database="postgresql://u:hunter2@localhost/d", api_key="hunter2")
    assert "hunter2" not in str(caught.value)


def test_every_setting_is_documented(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/settings.md").read_text()
    names = [get_option_name(name) for name in Settings.model_fields if name != "api_key"]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_rate_limiter_allows_one_burst_per_name():
    limiter = RateLimiter(per_second=0.01, burst_seconds=300)
    delays = [limiter.acquire_token("door") for _ in range(5)]
    assert delays[:3] == [0, 0, 0]
    assert all(50 < delay <= 100 for delay in delays[3:])
    assert limiter.acquire_token("gate") == 0
