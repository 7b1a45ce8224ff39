"""What a proxy needs, made up for one that runs beside its workers."""

from collections.abc import Collection

from reveil.broker.secrets.sealing import new_key
from reveil.config.agent import Agent
from reveil.config.errors import ConfigError
from reveil.config.settings import Settings
from reveil.local.files import is_ours, write_private, writing_in
from reveil.local.ports import free_port
from reveil.local.servers import FOLDER

KEYS_FILE = FOLDER / "proxy-keys"


def and_proxy(roles: Collection[str], settings: Settings) -> tuple[str, ...]:
    """The roles, with the proxy if their workers would have none."""
    return (*roles, "proxy") if "agent" in roles and not settings.proxy_url else tuple(roles)


def with_own_proxy(settings: Settings, agent: Agent, roles: Collection[str]) -> Settings:
    """Point a process's workers at its own proxy, which then needs no fixed port."""
    if not agent.services or "proxy" not in roles:
        return settings
    if not settings.proxy_port:
        if "agent" not in roles or settings.proxy_url:
            raise ConfigError("set REVEIL_PROXY_PORT, so that workers can find this proxy")
        settings = settings.model_copy(update={"proxy_port": free_port()})
    return settings.model_copy(update={"proxy_url": settings.proxy_url or settings.own_proxy_url})


def with_local_keys(settings: Settings, agent: Agent) -> Settings:
    """Unless keys are set, use those of this folder, which are made the first time."""
    if not agent.services or settings.proxy_keys:
        return settings
    with writing_in(FOLDER):
        if not is_ours(FOLDER):
            raise ConfigError(f"{FOLDER} belongs to another OS user; set REVEIL_PROXY_KEYS")
        if not KEYS_FILE.exists():
            (FOLDER / ".gitignore").write_text("*\n")
            write_private(KEYS_FILE, f"{new_key()}\n".encode())
    return settings.model_copy(update={"proxy_keys": local_keys()})


def local_keys() -> str | None:
    """The keys that `reveil up` keeps in this folder."""
    return KEYS_FILE.read_text() if is_ours(KEYS_FILE) else None
