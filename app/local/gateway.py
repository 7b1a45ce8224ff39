"""The gateway of `reveil up`, which starts with no settings of its own."""

import secrets
from pathlib import Path

import msgspec

from reveil.config.settings import GATEWAY_PORT, Settings
from reveil.local.files import make_private, read_json, write_private, writing_in
from reveil.local.ports import free_port, is_free
from reveil.local.servers import FOLDER, own_folders

_TOKEN_FILE = "token.json"


def with_local_gateway(settings: Settings) -> Settings:
    """Fill in the token that this folder keeps, and the usual port or else a free one."""
    token = settings.token or _keep_token(FOLDER.absolute())
    port = settings.http_port or (GATEWAY_PORT if is_free(GATEWAY_PORT) else free_port())
    return settings.model_copy(update={"token": token, "http_port": port})


def find_token() -> str | None:
    """The operator's token that `reveil up` has made in this folder or above it."""
    return next(filter(None, (read_json(each / _TOKEN_FILE, str) for each in own_folders())), None)


def _keep_token(folder: Path) -> str:
    with writing_in(folder):
        make_private(folder)
        if not (token := read_json(folder / _TOKEN_FILE, str)):
            token = secrets.token_hex(24)
            write_private(folder / _TOKEN_FILE, msgspec.json.encode(token))
    return token
