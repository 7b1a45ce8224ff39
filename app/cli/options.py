"""The options that many commands have."""

from typing import Annotated, Literal

from cyclopts import Parameter

Output = Annotated[Literal["table", "json"], Parameter(alias="-o", help="The format.")]
AgentName = Annotated[
    str | None, Parameter(help="The agent's name; by default REVEIL_AGENT, or the only one.")
]
User = Annotated[str | None, Parameter(alias="-u")]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
