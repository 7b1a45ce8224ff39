"""Sizes, read from the servers and from the kernel."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from reveil.broker.broker import Broker


async def redis_bytes(broker: Broker) -> int:
    """All that Redis has allocated, less the buffers of its clients and its log."""
    info = await broker.redis.call("INFO", "memory")
    return info["used_memory"] - info["mem_clients_normal"] - info["mem_aof_buffer"]


async def bytes_by_kind(broker: Broker) -> Counter[str]:
    """Redis's own account of the agent's keys, summed by the word that follows its name."""
    keys = await broker.redis.call("KEYS", f"{broker.settings.namespace}:{{*}}:*:*")
    sizes: Counter[str] = Counter()
    for start in range(0, len(keys), 1_000):
        some = keys[start : start + 1_000]
        usages = await asyncio.gather(*(key_bytes(broker, key) for key in some))
        for key, usage in zip(some, usages, strict=True):
            sizes[key.decode().split(":")[3]] += usage
    return sizes


async def key_bytes(broker: Broker, key: str | bytes) -> int:
    return await broker.redis.call("MEMORY", "USAGE", key, "SAMPLES", 0) or 0


async def stream_state(broker: Broker, stream: str) -> dict[str, Any]:
    """Among others `messages`, and `bytes` as they are on disk."""
    return (await broker.nats.api(f"STREAM.INFO.{stream}"))["state"]


def resident_bytes(pid: int) -> int:
    return psutil.Process(pid).memory_info().rss


def peak_resident_bytes(pid: int) -> int:
    """The most that a process has ever had, as Linux counts it."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


async def core_percents(pids: Mapping[str, int], seconds: float) -> dict[str, float]:
    """The share of a core that each process takes over the next seconds."""
    watched = {name: psutil.Process(pid) for name, pid in pids.items()}
    for process in watched.values():
        process.cpu_percent()
    await asyncio.sleep(seconds)
    return {name: process.cpu_percent() for name, process in watched.items()}
