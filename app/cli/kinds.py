"""The kinds of thing that commands name, and the columns of their tables."""

from typing import Any, NamedTuple

from reveil.client import Client
from reveil.config.errors import InvalidInputError

_COLUMNS = {
    "agent": "id suspended model users lag working requests dead_letters",
    "user": "id suspended timezone locale usd_today",
    "run": "id user thread began outcome steps seconds usd cause",
    "timer": "id user kind due cron note",
    "request": "id user tool expires input",
    "action": "id user at tool by outcome undoable input",
    "memory": "id size summary",
    "outbox": "id user waiting failures next_try",
    "version": "id accepted_share decided runs failed usd usd_per_task stage",
    "review": "id user version at text",
    "dead-letter": "id user direction at cause",
}


class Kind(NamedTuple):
    """A kind, by its name in the singular."""

    name: str

    @classmethod
    def named(cls, word: str) -> "Kind":
        """The kind that a singular or a plural stands for."""
        return cls(word.removesuffix("s"))

    @property
    def plural(self) -> str:
        return self.name if self.name in ("memory", "outbox") else f"{self.name}s"

    @property
    def columns(self) -> list[str]:
        return _COLUMNS[self.name].split()

    def operations(self, client: Client) -> Any:
        """The client's operations on this kind, which all have `page` and `get`."""
        return getattr(client, self.plural.replace("-", "_"))

    def identify(self, id: str | None, user: str | None) -> tuple[str, str]:
        """The id and the user that one of this kind is known by."""
        if id is None or user is None:
            raise InvalidInputError(
                f"name the {self.name} by its id and --user, as `reveil get {self.plural}` shows"
            )
        return id, user


def one_agent(id: str | None, option: str | None) -> str | None:
    """The agent that a command names by its id, by --agent, or not at all."""
    if None not in (id, option) and id != option:
        raise InvalidInputError(f"{id!r} and --agent {option!r} differ; name the agent once")
    return option if id is None else id
