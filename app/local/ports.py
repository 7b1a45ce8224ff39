"""Ports on the loopback interface."""

import secrets
import socket
from itertools import count

from reveil.config.errors import ConfigError

HOST = "127.0.0.1"

# All lie below the kernel's ephemeral range, from which any outgoing connection could take the
# port of a server that is restarting. They are disjoint, so that ports chosen together differ.
NATS_PORTS = range(10_000, 15_000)
REDIS_PORTS = range(15_000, 20_000)  # Redis Cluster also listens on its port + 10,000
OTHER_PORTS = range(20_000, 25_000)

# In turn, or two servers that are made before either listens could get one port. The start is not
# from `random`: processes that share a seed would all choose the same.
_places = count(secrets.randbelow(len(OTHER_PORTS)))


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        return False
    return True


def free_port(among: range = OTHER_PORTS) -> int:
    """A loopback port on which nothing listens, such as for a cluster's routes."""
    for _ in range(100):
        if is_free(port := among[next(_places) % len(among)]):
            return port
    raise ConfigError(
        f"cannot listen on {HOST} between ports {among[0]} and {among[-1]}; "
        "check that the loopback interface is up"
    )
