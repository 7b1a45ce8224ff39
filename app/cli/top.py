"""The command that shows how the agent has done."""

from typing import Literal

from reveil.cli.options import AgentName, Output

_COLUMNS = [
    *("accepted_share", "runs", "failed", "completed", "usd", "usd_per_task", "seconds_per_run"),
    *("prompted", "unprompted", "useful"),
]


def top(
    *,
    hours: int = 24,
    by: Literal["version", "hour"] = "version",
    of: str | None = None,
    output: Output = "table",
    agent: AgentName = None,
) -> None:
    """Show the agent's runs, their cost, and how much of its work was accepted.

    Args:
        hours: How many hours back, this one included.
        by: What a row of the table is. JSON has both.
        of: Only this version.
    """
    from msgspec.structs import replace

    from reveil.cli import printing
    from reveil.cli.connecting import run_with_client

    report = run_with_client(agent, lambda client: client.figures.get(hours=hours, version=of))
    if output == "json":
        printing.as_json(report)
    elif not report.versions:
        printing.remark("No figures found for that time.")
    else:
        rows = report.versions if by == "version" else report.hours
        printing.table([*rows, replace(report.total, **{by: "all"})], [by, *_COLUMNS])


COMMANDS = (top,)
