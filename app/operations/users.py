"""Users."""

import asyncio

from msgspec import Struct
from msgspec.structs import asdict

from reveil.broker.broker import Broker
from reveil.broker.inboxes import shadows, suspension
from reveil.broker.keys import UserKeys
from reveil.broker.state.definitions import Definitions
from reveil.broker.watching import indexes, views
from reveil.broker.watching.indexes import Mark
from reveil.config.cron import local
from reveil.config.errors import NotFoundError
from reveil.config.money import NANOS
from reveil.config.names import Address, check_address
from reveil.config.records import Page as Overflow
from reveil.config.records import Profile
from reveil.operations.journals import open_run
from reveil.operations.pages import LIMIT, Page, Paging


class UserInfo(Struct, frozen=True):
    """A user. `suspended` is their own suspension; the agent's holds them too."""

    id: str
    suspended: bool
    timezone: str
    locale: str
    plan: str
    usd_today: float
    usd_this_month: float
    schedules_off: tuple[str, ...]


class InboxInfo(Struct, frozen=True):
    """One of a user's inboxes.

    Attributes:
        thread: Empty for the main inbox.
        working: A worker holds it now.
        run: The run that has begun and not ended.
        waiting: Items that no run has taken yet, beside those in `waiting_pages`.
        waiting_pages: Batches of a long backlog, which are kept in the object store.
    """

    thread: str
    working: bool
    run: str | None
    waiting: int
    waiting_pages: int


class UserDetail(UserInfo, frozen=True):
    """A user with their inboxes."""

    inboxes: tuple[InboxInfo, ...]


async def known(broker: Broker, user: str) -> UserKeys:
    """A user's keys. A mistyped id is refused, or it would look like a user with nothing."""
    return (await _look_up(broker, user))[0]


async def _look_up(broker: Broker, user: str) -> tuple[UserKeys, views.UserView]:
    keys = broker.keys.of(check_address(user))
    if (view := await views.user(broker, keys)) is None:
        raise NotFoundError(f'agent "{broker.agent}" has no user "{user}"; see `reveil get users`')
    return keys, view


class Users:
    """`client.users`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(
        self, *, after: str | None = None, limit: int = LIMIT, prefix: str = ""
    ) -> Page[UserInfo]:
        """Users, by id: all, or those whose id begins with `prefix`."""
        broker, paging = self._broker, Paging(after, limit)
        zone, now = await self._zone_and_time()

        async def load(mark: Mark) -> UserInfo | None:
            view = await views.user(broker, broker.keys.of(Address(mark.member)))
            return view and _info(mark.member, view, zone, now)

        return await paging.load(indexes.users(broker, paging.after, limit, prefix), load)

    async def get(self, user: str) -> UserDetail:
        """One user."""
        keys, view = await _look_up(self._broker, user)
        info = _info(user, view, *await self._zone_and_time())
        addresses = [Address(user, name) for name in await views.threads(self._broker, keys)]
        inboxes = await asyncio.gather(*map(self._inbox, addresses))
        return UserDetail(**asdict(info), inboxes=tuple(inboxes))

    async def profile(self, user: str) -> Profile:
        """What the user and the operator have set. An event of the kind "profile" changes it."""
        return (await _look_up(self._broker, user))[1].profile

    async def suspend(self, user: str) -> UserDetail:
        """Stop the user's runs after the step that each is in. Events wait."""
        address = (await known(self._broker, user)).address
        for broker in await shadows.with_live(self._broker):
            await suspension.suspend_user(broker, broker.keys.of(address))
        return await self.get(user)

    async def resume(self, user: str) -> UserDetail:
        """Carry on with the user's work, unless the agent is suspended."""
        address = (await known(self._broker, user)).address
        for broker in await shadows.with_live(self._broker):
            await suspension.resume_user(broker, broker.keys.of(address))
        return await self.get(user)

    async def _zone_and_time(self) -> tuple[str, int]:
        return (await Definitions(self._broker).in_force()).timezone, await self._broker.now()

    async def _inbox(self, address: Address) -> InboxInfo:
        held, pending, journal = await views.inbox(self._broker, self._broker.keys.of(address))
        pages = sum(isinstance(item, Overflow) for item in pending)
        return InboxInfo(address.thread, held, open_run(journal), len(pending) - pages, pages)


def _info(user: str, view: views.UserView, default_zone: str, now: int) -> UserInfo:
    profile = view.profile
    zone = profile.timezone or default_zone
    day = str(local(now, zone).date())
    usd, month = (view.spent.get(period, 0) / NANOS for period in (day, day[:7]))
    return UserInfo(
        user, view.suspended, zone, profile.locale, profile.plan, usd, month, profile.schedules_off
    )
