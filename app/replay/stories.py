"""A user's runs, read back from the journals of all their inboxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reveil.actors.agent.run import Call, Run
from reveil.broker.broker import Broker
from reveil.broker.watching import views
from reveil.config.journal import Armed, Ended, Entry, Heard, Returned, decode_journal
from reveil.config.names import Address
from reveil.config.records import Stimulus, Timer


class Made(NamedTuple):
    """A call, its result, and the timers that it set. `at` is when its run last took an item."""

    at: int
    call: Call
    returned: Returned
    timers: dict[str, Timer | None]


@dataclass
class Story:
    """A run, whose `steps` follow the first `start` entries of its `session`."""

    thread: str
    session: Sequence[Entry]
    start: int
    run: Run
    steps: list[Entry] = field(default_factory=list)
    made: list[Made] = field(default_factory=list)
    ended: Ended | None = None

    def heard(self) -> Iterator[tuple[int, Stimulus]]:
        """Each item that it took, and when."""
        taken = (step for step in self.steps if isinstance(step, Heard))
        return ((step.at, item) for step in taken for item in step.items)


async def read_stories(broker: Broker, user: str) -> list[Story]:
    """Every run whose journal is kept, oldest first."""
    stories: list[Story] = []
    for thread in await views.threads(broker, broker.keys.of(Address(user))):
        async for _, journal in views.sessions(broker, broker.keys.of(Address(user, thread))):
            stories += stories_in(thread, decode_journal(journal))
    return sorted(stories, key=lambda story: story.run.began)


def stories_in(thread: str, session: Sequence[Entry]) -> list[Story]:
    """The runs of a session."""
    stories: list[Story] = []
    story, at = None, 0
    for place, entry in enumerate(session):
        if isinstance(entry, Heard):
            at = entry.at
            if story is None:
                stories.append(story := Story(thread, session, place, Run(entry)))
        if story is None:
            continue
        if isinstance(entry, Returned):
            timers = before.timers if isinstance(before := story.steps[-1], Armed) else {}
            story.made.append(Made(at, story.run.calls[entry.call], entry, timers))
        story.steps.append(entry)
        story.run.apply(entry)
        if isinstance(entry, Ended):
            story.ended, story = entry, None
    return stories
