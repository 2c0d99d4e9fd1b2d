"""TLS server credentials, from the operator's files or self-signed."""

import ipaddress
import logging
import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from gaitway.local import get_certificate_path
from gaitway_models.errors import UserError
from gaitway_server.observability.logs import log_fields
from gaitway_server.settings import Settings
from gaitway_server.store.files import replace_private_file

_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
_VALIDITY_PERIOD = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=1)
_log = logging.getLogger(__name__)


def load_server_credentials(settings: Settings) -> grpc.ServerCredentials:
    """Load the configured certificate and key, or a self-signed pair, generated if needed."""
    if settings.tls_cert and settings.tls_key:
        certificate_path, key_path = settings.tls_cert, settings.tls_key
    else:
        certificate_path = get_certificate_path(settings.data_dir)
        key_path = certificate_path.with_name("key.pem")
        _ensure_certificate(
            certificate_path, key_path, settings.tls_names.replace(",", " ").split()
        )
    client_ca = settings.tls_client_ca
    # Validate the files here, since gRPC reports invalid ones only as a failure to bind the port.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate_path, key_path, password="")
    except OSError as error:
        raise UserError(
            f"Cannot use the certificate {certificate_path} with the key {key_path}: "
            f"{error.strerror}. They must be a matching PEM pair, the key without a password."
        ) from error
    try:
        if client_ca:
            context.load_verify_locations(client_ca)
    except OSError as error:
        raise UserError(f"Cannot use {client_ca} as PEM certificates: {error.strerror}.") from error
    return grpc.ssl_server_credentials(
        [(key_path.read_bytes(), certificate_path.read_bytes())],
        root_certificates=client_ca.read_bytes() if client_ca else None,
        require_client_auth=client_ca is not None,
    )


def write_certificate(certificate_path: Path, key_path: Path, names: list[str]) -> None:
    """Write a new private key and a self-signed certificate for the hosts and IPs in `names`."""
    private_key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # A unique subject lets a client trust several of these certificates at once.
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Gaitway {serial:x}")])
    now = datetime.now(UTC)
    public_key = private_key.public_key()
    certificate = (
        x509.CertificateBuilder(
            subject, subject, public_key, serial, now - _CLOCK_SKEW, now + _VALIDITY_PERIOD
        )
        .add_extension(x509.SubjectAlternativeName(map(_parse_general_name, names)), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(private_key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_path.unlink(missing_ok=True)  # a crash must not leave a mismatched pair
    with replace_private_file(key_path) as temporary_path:
        encryption = serialization.NoEncryption()
        temporary_path.write_bytes(
            private_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption)
        )
    with replace_private_file(certificate_path) as temporary_path:
        temporary_path.write_bytes(certificate.public_bytes(pem))


def _ensure_certificate(certificate_path: Path, key_path: Path, names: list[str]) -> None:
    """Generate a certificate unless the existing one, which clients pin, is valid for `names`."""
    if key_path.exists() and _is_certificate_valid(certificate_path, names):
        return
    all_names = list(dict.fromkeys([*_LOCAL_NAMES, socket.gethostname(), *names]))
    write_certificate(certificate_path, key_path, all_names)
    _log.info("Made a certificate for clients to trust", extra=log_fields(path=certificate_path))


def _is_certificate_valid(path: Path, names: list[str]) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
        alternative_names = certificate.extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        ).value
    except OSError, ValueError, x509.ExtensionNotFound:
        return False
    is_unexpired = certificate.not_valid_after_utc > datetime.now(UTC)
    return is_unexpired and set(map(_parse_general_name, names)) <= set(alternative_names)


def _parse_general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        pass
    try:
        return x509.DNSName(name.encode("idna").decode())
    except UnicodeError as error:
        raise UserError(f"{name!r} in --tls-names is not a host name or an address.") from error
