"""TLS credentials and listen addresses. No test binds a non-loopback address."""

import pytest

from gaitway import GaitwayError, Tls
from gaitway.local import get_certificate_path
from gaitway_models.errors import UserError
from gaitway_server.listener import resolve_listen_address
from gaitway_server.security.admin_key import read_admin_secret
from gaitway_server.security.tls import load_server_credentials, write_certificate
from gaitway_server.settings import read_settings
from testing.server import connect_client, run_exact_match_server


def write_key_pair(directory, name):
    paths = directory / f"{name}.pem", directory / f"{name}.key"
    write_certificate(*paths, ["127.0.0.1"])
    return paths


def is_accepted(server, **options):
    with connect_client(server, **options) as client:
        try:
            return bool(client.get_server_info())
        except GaitwayError:
            return False


def test_self_signed_certificate_serves_only_its_names(tmp_path):
    with run_exact_match_server(
        tmp_path, "--tls-self-signed", "--tls-names", "gait.example"
    ) as server:
        certificate = get_certificate_path(server.data_dir)
        assert is_accepted(server, tls=Tls(certificate))
        assert is_accepted(server, tls=Tls(certificate, server_name="gait.example"))
        assert not is_accepted(server, tls=Tls(certificate, server_name="other.example"))
        assert not is_accepted(server, allow_plaintext=True)


def test_self_signed_certificate_is_reused_until_a_name_is_added(tmp_path):
    def load_certificate(names):
        load_server_credentials(
            read_settings(data_dir=tmp_path, tls_self_signed=True, tls_names=names)
        )
        return get_certificate_path(tmp_path).read_bytes()

    first = load_certificate("gait.example, 192.0.2.7")
    assert load_certificate("192.0.2.7") == first
    assert load_certificate("bücher.example") != first


def test_mutual_tls_accepts_only_trusted_certificates(tmp_path):
    server_pair, trusted_pair, untrusted_pair = (
        write_key_pair(tmp_path, name) for name in ("server", "trusted", "untrusted")
    )
    options = (
        "--tls-cert",
        server_pair[0],
        "--tls-key",
        server_pair[1],
        "--tls-client-ca",
        trusted_pair[0],
    )
    with run_exact_match_server(tmp_path, *options) as server:
        assert is_accepted(server, tls=Tls(server_pair[0], *trusted_pair))
        assert not is_accepted(server, tls=Tls(server_pair[0], *untrusted_pair))
        assert not is_accepted(server, tls=Tls(server_pair[0]))
        assert not is_accepted(server, tls=Tls(server_pair[0], *trusted_pair), api_key="gw_wrong")


def test_load_server_credentials_invalid_file_names_the_path(tmp_path):
    (certificate, key), (_, other_key) = (
        write_key_pair(tmp_path, "one"),
        write_key_pair(tmp_path, "other"),
    )
    for invalid_options in (
        {"tls_key": other_key},
        {"tls_key": tmp_path / "no"},
        {"tls_client_ca": key},
    ):
        settings = read_settings(**{"tls_cert": certificate, "tls_key": key, **invalid_options})
        with pytest.raises(UserError, match=str(*invalid_options.values())):
            load_server_credentials(settings)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "192.0.2.7"])
def test_resolve_listen_address_non_loopback_requires_tls_or_opt_in(host):
    with pytest.raises(UserError, match="--allow-plaintext"):
        resolve_listen_address(read_settings(host=host))
    assert not resolve_listen_address(read_settings(host=host, allow_plaintext=True)).is_loopback
    assert not resolve_listen_address(read_settings(host=host, tls_self_signed=True)).is_loopback


def test_read_admin_secret_short_key_fails_off_loopback():
    settings = read_settings(api_key=" secret\r\n")
    assert read_admin_secret(settings, on_loopback=True) == "secret"
    with pytest.raises(UserError, match="16 characters"):
        read_admin_secret(settings, on_loopback=False)
