"""Server settings. Each is an option of `gaitway serve` and a GAITWAY_<NAME> variable."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from gaitway.defaults import DEFAULT_PORT
from gaitway.local import get_default_data_dir
from gaitway_models.errors import UserError
from gaitway_models.inference.devices import Device, get_cpu_count
from gaitway_models.limits import MediaLimits

ENVIRONMENT_PREFIX = "GAITWAY_"

LogFormat = Literal["auto", "json", "text"]
LogLevel = Literal["debug", "info", "warning", "error"]
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]

_get_default_thread_count = partial(get_cpu_count, max_count=8)


class Limits(MediaLimits):
    """Request limits. GetServerInfo reports all of them."""

    max_bytes: int = Field(default=2**30, gt=0, description="Maximum bytes of media per call.")
    max_top_k: int = Field(default=100, gt=0, description="Maximum candidates per track.")
    max_calls_per_second: float = Field(
        default=5000, gt=0, description="Maximum calls per second per API key."
    )
    max_queue: int = Field(
        default=32, ge=0, description="Maximum calls that are uploading or queued for a worker."
    )


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(
        env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    data_dir: UserPath = Field(
        default_factory=get_default_data_dir, description="The data directory."
    )
    host: str = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(
        default=DEFAULT_PORT, ge=0, le=65535, description="The gRPC port; 0 selects a free port."
    )
    bundle: UserPath | None = Field(
        default=None, description="A bundle directory, used if the store has no bundle yet."
    )
    device: Device = Field(default="auto", description="The inference device.")
    index_device: Literal["cpu", "cuda"] = Field(
        default="cpu", description="The device that searches the index of a large gallery."
    )
    database: str | None = Field(
        default=None, repr=False, description="A postgresql:// URL, instead of SQLite."
    )
    encryption_key_file: UserPath | None = Field(
        default=None, description="The key for data at rest, if not in the data directory."
    )
    api_key: SecretStr | None = Field(default=None, description="The first admin key.")
    models_dir: UserPath | None = Field(
        default=None, description="The directory of third-party models, instead of the cache."
    )
    preload: bool = Field(
        default=True, description="Load the video models at startup, not on first use."
    )

    tls_cert: UserPath | None = Field(default=None, description="The certificate chain, as PEM.")
    tls_key: UserPath | None = Field(default=None, description="Its private key, as PEM.")
    tls_self_signed: bool = Field(
        default=False, description="Serve TLS with a generated self-signed certificate."
    )
    tls_names: str = Field(
        default="", description="Additional comma-separated host names and addresses for it."
    )
    tls_client_ca: UserPath | None = Field(
        default=None, description="Require client certificates signed by this authority."
    )
    allow_plaintext: bool = Field(
        default=False, description="Listen off loopback without TLS, as behind a TLS proxy."
    )

    workers: int = Field(
        default_factory=lambda: _get_default_thread_count() + 1,
        ge=1,
        description="Maximum worker processes.",
    )
    warm_workers: int = Field(default=2, ge=1, description="Workers kept running when idle.")
    threads: int = Field(
        default_factory=_get_default_thread_count, ge=1, description="CPU threads per worker."
    )
    idle_seconds: float = Field(
        default=60, gt=0, description="Idle timeout of workers beyond --warm-workers."
    )
    stall_seconds: float = Field(
        default=60, gt=0, description="Timeout for a worker or an upload that makes no progress."
    )
    load_seconds: float = Field(
        default=1800, gt=0, description="Timeout for a worker to fetch and load the models."
    )
    drain_seconds: float = Field(
        default=60, ge=0, description="Grace period for in-flight calls after SIGTERM."
    )
    sweep_seconds: float = Field(
        default=60, gt=0, description="Interval at which expired templates are erased."
    )

    audit_days: int | None = Field(
        default=None, ge=1, le=36_500, description="Erase audit events after this many days."
    )
    metrics_port: int | None = Field(
        default=None, ge=0, le=65535, description="Serve Prometheus metrics on this port."
    )
    metrics_host: str = Field(default="127.0.0.1", description="The address for the metrics.")
    log_format: LogFormat = Field(
        default="auto", description="auto is text on a terminal, and JSON elsewhere."
    )
    log_level: LogLevel = Field(default="info", description="The minimum log level.")

    @model_validator(mode="after")
    def _validate_tls(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("Give --tls-cert and --tls-key together")
        if self.tls_cert and self.tls_self_signed:
            raise ValueError("Give either --tls-cert or --tls-self-signed")
        if self.tls_client_ca and not self.uses_tls:
            raise ValueError("--tls-client-ca needs --tls-cert or --tls-self-signed")
        return self

    @property
    def uses_tls(self) -> bool:
        return self.tls_self_signed or self.tls_cert is not None

    @property
    def media_limits(self) -> MediaLimits:
        return MediaLimits(**self.model_dump(include=set(MediaLimits.model_fields)))


def get_option_name(setting: str) -> str:
    """Return the command-line option for the field `setting`."""
    return "--" + setting.replace("_", "-")


def get_variable_name(setting: str) -> str:
    """Return the environment variable for the field `setting`."""
    return ENVIRONMENT_PREFIX + setting.upper()


def read_settings(**options: object) -> Settings:
    """Read settings from `options`, then the environment.

    Raises:
        UserError: A value is invalid. The message omits the value, which may be a secret.
    """
    try:
        return Settings(**options)  # type: ignore[arg-type]
    except ValidationError as error:
        messages = []
        for detail in error.errors():
            names = [
                f"{get_option_name(str(n))} ({get_variable_name(str(n))}): " for n in detail["loc"]
            ]
            messages.append("".join(names[:1]) + detail["msg"].removeprefix("Value error, ") + ".")
        raise UserError("\n".join(messages)) from None
