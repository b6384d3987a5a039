"""The FANPOST_* environment variables."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from yarl import URL

from shared.bounds import MOST_RETENTION_DAYS

Network = IPv4Network | IPv6Network

SECRET_SETTINGS = ("database_url", "amqp_url", "api_key", "encryption_key", "proxy_url")
"""Each may also come from the file that its variable, followed by _FILE, names."""
_SHORTEST_ENCRYPTION_KEY_CHARS = 16
_PROXY_URL = re.compile(r"(?i:https?)://([^\s/?#@\[\]]+@)?([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]+)?/?")
_SERVICE_NAME = re.compile(r".*_(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)")
_SERVICE_ADDRESS = re.compile(r"(tcp|udp|sctp)://\S+:\d+")


class SetupError(Exception):
    """A problem that the operator has to fix. The message is one line that names the fix."""


def describes_service(variable: str, value: object) -> bool:
    """Whether Kubernetes set this variable. A Service named fanpost gives each container FANPOST_PORT=tcp://IP:80."""
    if _SERVICE_NAME.fullmatch(variable):
        return True
    return variable.endswith("_PORT") and bool(_SERVICE_ADDRESS.fullmatch(str(value)))


def _comma_separated(value: Any) -> Any:
    """Line ends separate too, since a file has an entry on each line."""
    return [part.strip() for part in re.split("[,\r\n]", value) if part.strip()] if isinstance(value, str) else value


def _networks(value: Any) -> list[Network]:
    return [ip_network(part, strict=False) for part in _comma_separated(value)]


Texts = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_comma_separated)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FANPOST_",
        env_ignore_empty=True,
        frozen=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    database_url: str = Field("", repr=False)
    """The URL of PostgreSQL, such as `postgresql://user:password@host:5432/fanpost`."""
    database_connections: int = Field(13, ge=5, le=1000)
    """The most connections that one replica opens to PostgreSQL."""
    amqp_url: Texts = Field((), repr=False)
    """The URL of RabbitMQ, such as `amqp://user:password@host:5672/vhost`, or one for each node of a cluster."""
    host: str = "127.0.0.1"
    """The address on which a role listens."""
    port: int = Field(3000, ge=1, le=65535)
    """The port on which ingest serves webhooks, the API and the dashboard."""
    webhook_port: int | None = Field(None, ge=1, le=65535)
    """A second port of ingest, which serves only `/webhooks/…`, `/health` and `/ready`."""
    public_url: str = ""
    """The address at which senders reach ingest, and so the start of each `sourceUrl`. Some providers sign it."""
    api_key: Texts = Field((), repr=False)
    """An admin's key, or several during a rotation. Without it, one is generated and kept in the database."""
    encryption_key: Texts = Field((), repr=False)
    """The key that encrypts stored secrets, of at least 16 characters. During a rotation, the new one comes first."""
    key_dir: Path | None = None
    """A folder that all roles share, where they make and keep an encryption key if none is given."""
    allow_networks: Annotated[tuple[Network, ...], NoDecode, BeforeValidator(_networks)] = ()
    """The networks, as CIDRs, that subscribers may be in although they are not public."""
    proxy_url: str = Field("", repr=False)
    """A proxy for all outgoing HTTP, such as `http://proxy:3128` or `https://user:password@proxy:3128`."""
    max_body_bytes: int = Field(25 * 2**20, ge=1, le=256 * 2**20)
    """The largest body that ingest accepts, before and after inflating."""
    body_timeout_seconds: float = Field(15, gt=0)
    """How long the upload of a body may stall."""
    plugin_timeout_seconds: float = Field(10, gt=0)
    """How long a job's actions may run in a child process. Each MiB of body adds 2 seconds."""
    retention_days: float = Field(30, gt=0, le=MOST_RETENTION_DAYS)
    """How long a job is kept after it ended, unless its pipeline sets `retentionDays`."""
    audit_retention_days: float = Field(400, gt=0, le=MOST_RETENTION_DAYS)
    """How long the entries of the audit log are kept."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    """`info` logs each webhook, job and attempt. `warning` logs only trouble."""
    metrics_port: int | None = Field(None, ge=1, le=65535)
    """The port on which a splitter or notifier serves `/health`, `/ready` and `/metrics`, without a key."""
    metrics_pipelines: int = Field(100, ge=0, le=5000)
    """How many pipelines have a label of their own in the metrics."""
    gather_metrics: Texts = ()
    """The URLs of workers' `/metrics`, which ingest adds to its own. `fanpost up` sets it."""

    @model_validator(mode="before")
    @classmethod
    def _without_services(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if not describes_service(f"FANPOST_{name.upper()}", value)}

    @field_validator("database_url")
    @classmethod
    def _is_postgres_url(cls, url: str) -> str:
        if url and not re.match(r"postgres(ql)?://", url):
            raise ValueError("must look like postgresql://user:password@host:5432/fanpost")
        return url

    @field_validator("amqp_url")
    @classmethod
    def _are_amqp_urls(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.match(r"amqps?://", url) and URL(url).host for url in urls):
            raise ValueError("must look like amqp://user:password@host:5672/vhost")
        heartbeats = [URL(url).query.get("heartbeat", "0") for url in urls]
        if not all(re.fullmatch("[0-9]{1,4}", each) for each in heartbeats):
            raise ValueError("its heartbeat must be a whole number of seconds up to 9999, as in ?heartbeat=20")
        return urls

    @field_validator("encryption_key")
    @classmethod
    def _are_long_enough(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if any(len(key) < _SHORTEST_ENCRYPTION_KEY_CHARS for key in keys):
            raise ValueError(
                f"a key needs at least {_SHORTEST_ENCRYPTION_KEY_CHARS} characters; `openssl rand -hex 32` makes one"
            )
        return keys

    @field_validator("proxy_url")
    @classmethod
    def _is_proxy_url(cls, url: str) -> str:
        with suppress(ValueError):  # Its message may quote the password.
            if not url or (_PROXY_URL.fullmatch(url) and URL(url).port):
                return url
        raise ValueError(
            "must look like http://proxy:3128 or https://user:password@proxy:3128, "
            "with / ? # @ in a password written as %2F %3F %23 %40"
        )

    @field_validator("public_url")
    @classmethod
    def _is_http_url(cls, url: str) -> str:
        if url and not re.match(r"https?://[^/]", url):
            raise ValueError("must look like https://hooks.example.com")
        return url.rstrip("/")

    @property
    def base_url(self) -> str:
        """The URL at which senders reach ingest."""
        host = "127.0.0.1" if self.host in ("0.0.0.0", "::") else self.host
        return self.public_url or str(URL.build(scheme="http", host=host, port=self.webhook_port or self.port))

    def ingest_ports(self) -> dict[str, int]:
        """Returns the ports on which ingest listens, by their variables."""
        if self.webhook_port == self.port:
            raise SetupError(f"FANPOST_WEBHOOK_PORT is the API's port, {self.port}: choose another, or unset it.")
        return {"FANPOST_PORT": self.port} | ({"FANPOST_WEBHOOK_PORT": self.webhook_port} if self.webhook_port else {})

    def require(self, *names: Literal["database_url", "amqp_url"]) -> None:
        if missing := [f"FANPOST_{name.upper()}" for name in names if not getattr(self, name)]:
            raise SetupError(f"Set {' and '.join(missing)}, or run `fanpost up`, which starts private services.")


def read_secret_file(path: Path, variable: str) -> str:
    """`variable` is the setting that names the file or its folder."""
    try:
        text = path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        # The message leaves the path out: the secret itself may have been put in the variable.
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise SetupError(f"Cannot read the file of {variable} ({cause}): correct the path or the file.") from None
    if not _comma_separated(text):
        raise SetupError(f"The file of {variable} is empty: put the secret in it.")
    return text


def settings_in_files() -> dict[str, str]:
    found = {}
    for name in SECRET_SETTINGS:
        variable = f"FANPOST_{name.upper()}"
        if path := os.environ.get(f"{variable}_FILE", "").strip():
            if os.environ.get(variable):
                raise SetupError(f"Both {variable} and {variable}_FILE are set: unset one.")
            found[name] = read_secret_file(Path(path), f"{variable}_FILE")
    return found


def load_settings(**overrides: Any) -> Settings:
    given: dict[str, Any] = settings_in_files() | overrides
    try:
        return Settings(**given)
    except ValidationError as error:
        # The message leaves the value out: it may hold a password.
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise SetupError(f"FANPOST_{str(first['loc'][0]).upper()} is invalid: {cause}.") from None
