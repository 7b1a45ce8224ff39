"""The extras: what only an integration needs is installed on request."""

from contextlib import suppress
from importlib.util import find_spec

from reveil.config.errors import ConfigError


def require_extra(extra: str, module: str, owner: str) -> None:
    """Refuse `owner`, and say how to install the extra, unless this module of it is there."""
    with suppress(ModuleNotFoundError):  # not even the package that would hold it
        if find_spec(module):
            return
    raise ConfigError(
        f'{owner} needs the {extra} extra; run `pip install "reveil[{extra}]"`, '
        f"or `uv sync --extra {extra}` in a clone"
    )
