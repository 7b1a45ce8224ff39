"""Tools that answer from fixtures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct

from reveil.config.calling import call_own
from reveil.config.context import Context
from reveil.config.errors import InvalidInputError, OutcomeUnknownError, ToolError
from reveil.config.tools import Tool
from reveil.evals.isolation import stand_in
from reveil.evals.matching import check_patterns, fits


class Fixture(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One answer of a tool. The first whose `when` fits, and that is not used up, is given.

    Attributes:
        when: Arguments that the call must have.
        times: How often it may be given; by default always.
        result: What the tool returns, in the shape of its return type.
        text: What the model reads, whatever that type is.
        error: The call fails with these words.
        cut_off: The call gets no answer, so a write's outcome is unknown.
        real: The tool itself runs.
    """

    when: dict[str, Any] = {}
    times: int | None = None
    result: Any = UNSET
    text: str | None = None
    error: str | None = None
    cut_off: bool = False
    real: bool = False
    place: str = ""

    def __post_init__(self) -> None:
        check_patterns(self.when)
        given = (self.result is not UNSET, self.text is not None, self.error is not None)
        if sum(given) + self.cut_off + self.real != 1:
            raise InvalidInputError("a fixture has one of result, text, error, cut_off and real")


class Call(NamedTuple):
    """A call of a tool."""

    name: str
    input: dict[str, Any]

    @classmethod
    def of(cls, name: str, arguments: dict[str, Any]) -> "Call":
        """The call that gives a tool's function these arguments."""
        return cls(name, msgspec.json.decode(msgspec.json.encode(arguments, enc_hook=str)))


class Answers:
    """The fixtures of one simulation.

    Attributes:
        ran: The calls that got past approval and reached a tool.
        unanswered: Those of them for which there was no fixture.
    """

    def __init__(self, fixtures: Mapping[str, Sequence[Fixture]]) -> None:
        self._fixtures = fixtures
        self._used: Counter[tuple[str, int]] = Counter()
        self.ran: list[Call] = []
        self.unanswered: list[Call] = []

    def stand_in(self, tool: Tool) -> Tool:
        """The tool, answering from its fixtures."""

        async def answer(context: Context, arguments: dict[str, Any]) -> Any:
            fixture = self._take(Call.of(tool.name, arguments))
            if fixture.real:
                own = {tool.context_parameter: context} if tool.context_parameter else {}
                return await call_own(tool.function, **arguments, **own)
            if fixture.cut_off:
                raise OutcomeUnknownError("The service did not answer.")
            if fixture.error is not None:
                raise ToolError(fixture.error)
            return fixture.result if fixture.text is None else fixture.text

        return stand_in(tool, answer)

    def _take(self, call: Call) -> Fixture:
        self.ran.append(call)
        for number, fixture in enumerate(self._fixtures.get(call.name, ())):
            if self._used[call.name, number] != fixture.times and fits(call.input, fixture.when):
                self._used[call.name, number] += 1
                return fixture
        self.unanswered.append(call)
        return Fixture(error=f"{call.name} is not available.")
