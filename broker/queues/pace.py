"""Rate limits that hold across processes."""

from reveil.broker.broker import Broker
from reveil.broker.servers import scripts
from reveil.config.limits import Rate

# A receiver counts arrivals, and one call can take longer on its way than the next.
_MARGIN = 1.05


async def turn(broker: Broker, key: str, clock: str, rate: Rate, patience: float) -> float:
    """Seconds until the next free turn, which is taken if that is within `patience`."""
    window, patience_ms = round(rate.seconds * _MARGIN * 1000), round(patience * 1000)
    wait = await broker.redis.run(scripts.PACE, key, clock, rate.count, window, patience_ms)
    return int(wait) / 1000
