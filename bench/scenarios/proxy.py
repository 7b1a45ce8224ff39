"""proxy: what the proxy adds to a GET of 1 kB, with a user's stored credential."""

import sys
import time
from collections.abc import Awaitable, Callable

import httpx2

from bench.harness import ROOT, BenchError
from bench.harness.deployment import deploy
from bench.harness.report import percentile
from bench.harness.trials import Figures, System, Trial
from reveil import connect
from reveil.actors.agent.acting.egress import open_egress
from reveil.broker.secrets.sealing import new_key
from reveil.local.ports import free_port

_AGENT = ROOT / "bench/proxy/agent.py"
_SECRET = "sk_test_0123456789abcdefghijklmn"
_WARM_UP = 50


async def measure(trial: Trial) -> Figures:
    processes, service_port, proxy_port = trial.processes, free_port(), free_port()
    url, env = f"http://127.0.0.1:{service_port}/v1/invoices/7", {"SERVICE_PORT": str(service_port)}
    service = processes.start("service", sys.executable, _AGENT, env=env)
    await processes.until_logged(service, "serving")
    env |= {"REVEIL_PROXY_PORT": str(proxy_port), "REVEIL_PROXY_KEYS": new_key()}
    async with (
        deploy(processes, _AGENT, [["proxy"]], env) as settings,
        connect("bench", settings) as client,
        open_egress(client.broker, f"http://127.0.0.1:{proxy_port}") as egress,
        httpx2.AsyncClient(headers={"Authorization": _SECRET}, trust_env=False) as direct,
    ):
        await client.credentials.set("shop", _SECRET, user="ada")
        ongoing = egress.outside_runs("ada", seconds=3600)
        count, before = trial.options.samples * 10, processes.cpu_seconds()["worker"]
        times = await _in_turn(
            count,
            direct=lambda: direct.get(url),
            first=lambda: egress.outside_runs("ada").http.get(url),
            later=lambda: ongoing.http.get(url),
        )
        spent = processes.cpu_seconds()["worker"] - before
    figures = {"proxy's CPU ms a request": spent * 1000 / (2 * (_WARM_UP + count))}
    for percent in (50, 99):
        figures[f"direct p{percent}, ms"] = base = percentile(times["direct"], percent)
        for way in ("first", "later"):
            added = percentile(times[way], percent) - base
            figures[f"added to a tool call's {way} request p{percent}, ms"] = added
    return figures


async def _in_turn(
    count: int, **ways: Callable[[], Awaitable[httpx2.Response]]
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(_WARM_UP + count):
        for name, get in ways.items():
            start = time.perf_counter()
            if (status := (await get()).status_code) != 200:
                raise BenchError(f"a {name} request was answered with {status}")
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: each[_WARM_UP:] for name, each in times.items()}


SYSTEMS = [System("reveil", measure)]
