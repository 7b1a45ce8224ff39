"""Finding the servers of a `reveil up` that runs in this folder or above it."""

from reveil.config.settings import Settings
from reveil.local import find_local
from reveil.local.gateway import find_token


def with_local_servers(settings: Settings) -> Settings:
    """Fill in the URLs and the token that are not set, if local servers are running."""
    if (settings.nats_url and settings.redis_url) or not (local := find_local()):
        return settings
    found = {
        "nats_url": settings.nats_url or local.nats_url,
        "redis_url": settings.redis_url or local.redis_url,
        "token": settings.token or find_token(),
    }
    return settings.model_copy(update=found)
