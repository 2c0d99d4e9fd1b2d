"""TLS, and the hosts to which an API key may be sent."""

import shutil

import pytest

import gaitway
from gaitway import Tls, local
from gaitway.sdk.endpoints import Address, parse_addresses
from gaitway_server.security.tls import write_certificate
from testing.server import run_exact_match_server
from tests.client.helpers import reserve_unreachable_address, run_proxy


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    for name in ("server", "door", "other"):
        write_certificate(directory / f"{name}.pem", directory / f"{name}.key", [f"{name}.test"])
    return directory


@pytest.fixture(scope="module")
def tls_service(tmp_path_factory):
    with run_exact_match_server(tmp_path_factory.mktemp("tls"), "--tls-self-signed") as server:
        yield server


@pytest.fixture(scope="module")
def mutual_service(tmp_path_factory, certificates):
    files = {"--tls-cert": "server.pem", "--tls-key": "server.key", "--tls-client-ca": "door.pem"}
    options = [
        argument for option, name in files.items() for argument in (option, certificates / name)
    ]
    with run_exact_match_server(tmp_path_factory.mktemp("mutual"), *options) as server:
        yield server


@pytest.fixture
def remote_host(monkeypatch):
    """Make the client treat the test's local servers as remote hosts."""
    monkeypatch.setattr(Address, "is_local", False)
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")


def test_local_client_finds_key_and_certificate(connect, tls_service, monkeypatch):
    monkeypatch.setenv("GAITWAY_DATA_DIR", str(tls_service.data_dir))
    client = connect(tls_service.address, retries=0)
    assert {client.get_server_info().bundle.name for _ in range(3)} == {"strict"}


def test_local_client_stale_certificate_falls_back_to_plaintext(connect, service, tls_service):
    stale_certificate = local.get_certificate_path(local.get_default_data_dir())
    stale_certificate.parent.mkdir(parents=True)
    shutil.copy(local.get_certificate_path(tls_service.data_dir), stale_certificate)
    assert connect(service.address, retries=0).is_serving()


def test_tls_untrusted_certificate_is_rejected(connect, tls_service, remote_host):
    with pytest.raises(gaitway.UnavailableError, match="--ca-cert"):
        connect(tls_service.address, retries=0).is_serving()
    trusted = Tls(local.get_certificate_path(tls_service.data_dir))
    assert connect(tls_service.address, tls=trusted).is_serving()


def test_tls_hint_is_given_for_a_name_with_several_addresses(connect, tls_service):
    port = tls_service.address.rpartition(":")[2]
    client = connect(f"localhost:{port}", retries=0)
    for _ in range(3):
        with pytest.raises(gaitway.UnavailableError, match="--ca-cert"):
            client.is_serving()


def test_mutual_tls_accepts_only_the_trusted_client(connect, mutual_service, certificates):
    def call_as(identity, server_name="server.test"):
        files = [identity and certificates / f"{identity}.{suffix}" for suffix in ("pem", "key")]
        tls = Tls(certificates / "server.pem", *files, server_name)
        client = connect(mutual_service.address, api_key=mutual_service.api_key, tls=tls, retries=0)
        return client.get_server_info()

    assert call_as("door").bundle.name == "strict"
    for invalid_arguments in ([None], ["other"], ["door", "other.test"]):
        with pytest.raises(gaitway.UnavailableError, match="certificate"):
            call_as(*invalid_arguments)


def test_cli_mutual_tls_options_connect(run_command, mutual_service, certificates, monkeypatch):
    monkeypatch.chdir(certificates)
    options = "--ca-cert server.pem --client-cert door.pem --client-key door.key"
    options += f" --server-name server.test --server {mutual_service.address}"
    assert run_command("health", *options.split()) == (0, "Serving.\n", "")


@pytest.mark.parametrize(
    ("files", "expected_text"),
    [
        (["gone.pem"], "Cannot read"),
        (["server.key"], "not a PEM certificate"),
        ([None, "door.pem", "other.key"], "its unencrypted key"),
        ([None, None, "door.key"], "Give both"),
    ],
)
def test_tls_invalid_file_raises_at_construction(certificates, files, expected_text):
    tls = Tls(*(name and certificates / name for name in files))
    with pytest.raises(gaitway.InvalidRequestError, match=expected_text):
        gaitway.Client(tls=tls)


def test_remote_host_plaintext_requires_opt_in(connect, service, remote_host):
    with run_proxy(service) as proxy:
        with pytest.raises(gaitway.UnavailableError, match="TLS"):
            connect(proxy.address, api_key=service.api_key, retries=0).get_server_info()
        assert proxy.calls == []
        assert connect(proxy.address, api_key=service.api_key, allow_plaintext=True).is_serving()


def test_remote_host_never_receives_the_local_key(connect, service, monkeypatch, remote_host):
    monkeypatch.setenv("GAITWAY_DATA_DIR", str(service.data_dir))
    with pytest.raises(gaitway.AccessError, match="No API key was given"):
        connect(service.address, allow_plaintext=True).get_server_info()


def test_local_key_rejected_names_the_key_file(connect, service):
    (other_data_dir := local.get_default_data_dir()).mkdir()
    local.get_api_key_path(other_data_dir).write_text("gw_of_another_server")
    with pytest.raises(gaitway.AccessError, match=r"no server.admin\.key.*GAITWAY_DATA_DIR"):
        connect(service.address).get_server_info()


def test_local_call_bypasses_the_proxy(connect, service, monkeypatch):
    with reserve_unreachable_address() as proxy:
        monkeypatch.setenv("grpc_proxy", f"http://{proxy}")
        monkeypatch.setenv("no_grpc_proxy", "none.test")
        assert connect(service.address, retries=0).is_serving()


def test_api_key_argument_overrides_the_variable(connect, service, monkeypatch):
    monkeypatch.setenv("GAITWAY_SERVER", service.address)
    monkeypatch.setenv("GAITWAY_API_KEY", f" {service.api_key}\r\n")
    assert connect().get_server_info().version
    with pytest.raises(gaitway.AccessError):
        connect(api_key="wrong").get_server_info()


@pytest.mark.parametrize(
    ("text", "address", "is_local"),
    [
        ("LocalHost", "localhost:50051", True),
        ("127.0.0.2:7", "127.0.0.2:7", True),
        ("[::1]:7", "[::1]:7", True),
        ("0.0.0.0:7", "0.0.0.0:7", True),
        ("localhost.example:7", "localhost.example:7", False),
        ("127.0.0.1.example", "127.0.0.1.example:50051", False),
        ("192.0.2.1:7", "192.0.2.1:7", False),
    ],
)
def test_parse_addresses_classifies_local_hosts(text, address, is_local):
    (parsed,) = parse_addresses(text)
    assert (str(parsed), parsed.is_local) == (address, is_local)


@pytest.mark.parametrize("text", ["", "http://localhost:7", "a:port", "a:70000", "localhost@a", []])
def test_parse_addresses_invalid_address_raises(text):
    with pytest.raises(gaitway.InvalidRequestError, match="HOST:PORT"):
        parse_addresses(text)
