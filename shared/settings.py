"""The FANPOST_* environment variables."""

from __future__ import annotations

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from yarl import URL

Network = IPv4Network | IPv6Network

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
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _networks(value: Any) -> list[Network]:
    return [ip_network(part, strict=False) for part in _comma_separated(value)]


Texts = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_comma_separated)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FANPOST_", env_ignore_empty=True, frozen=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    database_url: str = Field("", repr=False)
    amqp_url: Texts = Field((), repr=False)
    host: str = "127.0.0.1"
    port: int = Field(3000, ge=1, le=65535)
    public_url: str = ""
    api_key: Texts = Field((), repr=False)
    allow_networks: Annotated[tuple[Network, ...], NoDecode, BeforeValidator(_networks)] = ()
    max_body_bytes: int = Field(25 * 2**20, ge=1, le=256 * 2**20)
    body_timeout_seconds: float = Field(15, gt=0)
    plugin_timeout_seconds: float = Field(10, gt=0)
    retention_days: float = Field(30, gt=0, le=10_000)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    metrics_port: int | None = Field(None, ge=1, le=65535)
    gather_metrics: Texts = ()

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
        return urls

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
        return self.public_url or str(URL.build(scheme="http", host=host, port=self.port))

    def require(self, *names: Literal["database_url", "amqp_url"]) -> None:
        if missing := [f"FANPOST_{name.upper()}" for name in names if not getattr(self, name)]:
            raise SetupError(f"Set {' and '.join(missing)}, or run `fanpost up`, which starts private services.")


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        # The message leaves the value out: it may hold a password.
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise SetupError(f"FANPOST_{str(first['loc'][0]).upper()} is invalid: {cause}.") from None
