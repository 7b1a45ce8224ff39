"""Settings: how one process reaches its servers and paces itself. Each is a REVEIL_* variable."""

import re
from typing import Any, Literal

from pydantic import Field, FilePath, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from reveil.config.errors import ConfigError
from reveil.config.names import check_name

DAY = 86_400
GATEWAY_PORT = 8000


class Settings(BaseSettings):
    """Read from the environment; keyword arguments win over it."""

    model_config = SettingsConfigDict(env_prefix="REVEIL_", env_ignore_empty=True, frozen=True)

    nats_url: str | None = Field(default=None, repr=False)
    redis_url: str | None = Field(default=None, repr=False)
    namespace: str = "reveil"
    agent: str | None = None

    nats_ca: FilePath | None = None
    nats_cert: FilePath | None = None
    nats_key: FilePath | None = None
    nats_credentials: FilePath | None = None
    nats_replicas: int | None = Field(default=None, ge=1, le=5)
    redis_ca: FilePath | None = None
    redis_cert: FilePath | None = None
    redis_key: FilePath | None = None
    redis_without_aof: bool = False
    object_store_url: str | None = Field(default=None, repr=False)
    connect_seconds: float = Field(default=60, ge=0)

    http_host: str = "127.0.0.1"
    http_port: int | None = Field(default=None, ge=1, le=65_535)
    http_seconds: float = Field(default=20, gt=0)
    # GitHub sends up to this much, and never sends again what was refused.
    hook_bytes: int = Field(default=25 * 2**20, ge=1)
    token: str | None = Field(default=None, min_length=16, repr=False)
    read_token: str | None = Field(default=None, min_length=16, repr=False)
    cors_origins: str = ""
    operator_rate: float = Field(default=5000, ge=0.1)
    user_rate: float = Field(default=10, ge=0.1)
    user_bytes_per_hour: int = Field(default=100_000_000, ge=1)
    user_feeds: int = Field(default=20, ge=1)

    proxy_url: str | None = None
    proxy_host: str = "127.0.0.1"
    proxy_port: int | None = Field(default=None, ge=1, le=65_535)
    proxy_public_url: str | None = Field(default=None, pattern=r"^https?://[^\s?#]+$")
    proxy_keys: str | None = Field(default=None, repr=False)

    takeover_seconds: float = Field(default=10, ge=0.5)
    slots: int = Field(default=5000, ge=1)
    stop_seconds: float = Field(default=120, ge=0)

    dedup_seconds: float = Field(default=8 * DAY, gt=0)
    retention_seconds: float = Field(default=30 * DAY, ge=1)

    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            raise ConfigError(f"REVEIL_{str(first['loc'][0]).upper()}: {first['msg']}") from None

    @field_validator("namespace")
    @classmethod
    def _valid_namespace(cls, name: str) -> str:
        return check_name("namespace", name)

    @field_validator("log_level", mode="before")
    @classmethod
    def _any_case(cls, level: object) -> str:
        return str(level).lower()

    @field_validator("token", "read_token")
    @classmethod
    def _fit_for_a_header(cls, token: str | None, info: ValidationInfo) -> str | None:
        if token and not re.fullmatch(r"[!-~]+", token):
            raise ValueError("use printable ASCII, with no space or line break")
        if token and token == info.data.get("token"):
            raise ValueError("it must differ from REVEIL_TOKEN")
        return token

    @field_validator("cors_origins")
    @classmethod
    def _valid_origins(cls, origins: str) -> str:
        for origin in origins.replace(",", " ").split():
            if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[a-z0-9.:\[\]-]+", origin):
                raise ValueError(f"{origin!r} is not an origin such as https://app.example.com")
        return origins

    @property
    def origins(self) -> list[str]:
        """The origins whose pages may call the API."""
        return self.cors_origins.replace(",", " ").split()

    def require_token(self) -> str:
        """The operator's token, for what cannot do without it."""
        if not self.token:
            raise ConfigError(
                "the operator's token is not set; set REVEIL_TOKEN, "
                "for example to what `openssl rand -hex 24` prints"
            )
        return self.token

    @property
    def own_proxy_url(self) -> str:
        """Where a proxy with these settings is reached from its own machine."""
        return _own_url(self.proxy_host, self.proxy_port)

    @property
    def own_gateway_url(self) -> str:
        """The same for a gateway."""
        return _own_url(self.http_host, self.http_port or GATEWAY_PORT)

    @property
    def takeover_ms(self) -> int:
        """The length of a lease, as Redis counts time."""
        return round(self.takeover_seconds * 1000)

    @property
    def beat_seconds(self) -> float:
        """The interval of heartbeats and of polls: a few fit in one takeover."""
        return self.takeover_seconds / 5


def _own_url(host: str, port: int | None) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
