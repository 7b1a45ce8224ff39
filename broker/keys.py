"""Every Redis key. A user's keys share their shard's hash tag, so a script touches one slot."""

from binascii import crc_hqx
from itertools import count
from zlib import crc32

from reveil.config.names import Address

SHARDS = 32


def _spread_tags() -> list[str]:
    """A hash tag in each equal part of Redis Cluster's slots, so that nodes share the load."""
    tags: dict[int, str] = {}
    for tag in map(str, count()):
        tags.setdefault(crc_hqx(tag.encode(), 0) % 16384 * SHARDS // 16384, tag)
        if len(tags) == SHARDS:
            break
    return [tags[part] for part in range(SHARDS)]


_TAGS = _spread_tags()


def agents_key(namespace: str) -> str:
    """Hash: each agent's name, and the format of its data."""
    return f"{namespace}:agents"


def clock_keys(namespace: str) -> list[str]:
    """Strings, one for each shard: milliseconds added to Redis's time."""
    return [f"{namespace}:{{{tag}}}:clock" for tag in _TAGS]


class ShardKeys:
    """The keys shared by the users of one shard."""

    def __init__(self, namespace: str, agent: str, number: int) -> None:
        self.number = number
        self.clock = clock_keys(namespace)[number]
        self.base = base = f"{namespace}:{{{_TAGS[number]}}}:{agent}"
        self.state = f"{base}:shard"
        """Hash. `floor`: every event up to this sequence was claimed. `top`: the latest position
        claimed. `rewound`: sequences of this time or before may have been used again.
        `server` and `skipped`: Redis's replication id, and the sequences that the consumer had
        passed over, when the floor was written.
        `declared`: the schedules' revision. `suspended`: set while the agent is."""
        self.users = f"{base}:users"
        """Sorted set, by name: every user."""
        self.held = f"{base}:held"
        """Sorted set: the inboxes that have a baton, by its sequence, and at 0 those that were
        rescued and wait for their wake."""
        self.threads = f"{base}:thread-wakes"
        """Sorted set: the inboxes of threads, by the sequence of their latest event."""
        self.inboxes = f"{base}:inbox:"
        """With a member of `held` after it, the key of that inbox."""
        self.dead = f"{base}:dead"
        """Sorted set: "<user> <id>" of each dead letter, by time."""
        self.parked = f"{base}:parked"
        """Sorted set, by name: the wakes of inboxes whose work waits for a resume."""
        self.requests = f"{base}:asking"
        """Sorted set: "<user> <id>" of each waiting request, by its expiry."""
        self.reviews = f"{base}:reviews"
        """Sorted set: "<user> <id>" of each message that waits for a reviewer, by time."""
        self.tries = f"{base}:tries"
        """Hash: failed tries of the first message, and its parts sent, by outbox queue."""
        self.alarmed = f"{base}:alarmed"
        """Sorted set, by name: those who have been sent an alarm, which may name a user."""
        self.erased = f"{base}:erased"
        """Hash. `key`: a random one. By the hash of an erased user's id with that key: the position
        up to which their events are erased, and " closed" while the erasure goes on."""

    def indexes(self) -> list[str]:
        """The sorted sets, due queues aside, whose members are a user's id and maybe more words."""
        named = self.users, self.held, self.threads, self.alarmed
        return [*named, self.dead, self.parked, self.requests, self.reviews]

    @property
    def alarms(self) -> str:
        """Hash: until when each cause raises no further alarm."""
        return f"{self.base}:alarms"

    @property
    def counts(self) -> str:
        """Hash: running totals, such as of unprompted messages."""
        return f"{self.base}:counts"

    def spend(self, month: str) -> str:
        """Hash: what the runs of each day cost."""
        return f"{self.base}:spend:{month}"

    @property
    def figured(self) -> str:
        """Sorted set, by day: the "<day> <version>" of each `figures`."""
        return f"{self.base}:figured"

    def figures(self, day_and_version: str) -> str:
        """String: a row of 64-bit counters for each hour of a UTC day, counted from the epoch."""
        return f"{self.base}:figures:{day_and_version}"

    def due(self, queue: str) -> str:
        """Sorted set: a due queue's items, by when they are due or their lease ends."""
        return f"{self.base}:due:{queue}"

    def outbox(self, channel: str, user: str) -> str:
        """List: unsent messages, oldest first."""
        return f"{self.base}:outbox:{channel}:{user}"


class UserKeys:
    """The keys of one user, and of one of their inboxes. Each property is one, and is erased."""

    __slots__ = ("address", "member", "shard", "user")

    def __init__(self, shard: ShardKeys, address: Address) -> None:
        self.shard = shard
        self.address = address
        self.user = address.user
        # Neither an id nor a thread's name can hold a space.
        self.member = f"{address.user} {address.thread}" if address.thread else address.user

    def of_user(self) -> list[str]:
        """The keys that all of the user's inboxes share."""
        other = UserKeys(self.shard, Address(self.user, f"{self.address.thread}-other"))
        return [getattr(self, n) for n in self.names() if getattr(self, n) == getattr(other, n)]

    def of_inbox(self) -> list[str]:
        """The keys of this inbox alone, the one with its fence first."""
        shared = self.of_user()
        return [key for name in self.names() if (key := getattr(self, name)) not in shared]

    @classmethod
    def names(cls) -> list[str]:
        """The name of each key."""
        return [name for name, value in vars(cls).items() if isinstance(value, property)]

    @property
    def inbox(self) -> str:
        """Hash. Always: `cursor`, `claims` and `previous` (the last closed session). While there
        is work: `baton`, `high`, `floor`, `fence`, `step` and `strikes`; and while it waits
        for a new turn, `aside`: no delivery up to this sequence becomes the baton."""
        return self.shard.inboxes + self.member

    @property
    def pending(self) -> str:
        """String: what was taken from the stream and not yet given to a run."""
        return f"{self.shard.base}:pending:{self.member}"

    @property
    def journal(self) -> str:
        """String: the open session."""
        return f"{self.shard.base}:journal:{self.member}"

    @property
    def state(self) -> str:
        """Hash. `profile`; `declared`: the revision that their schedules follow; `memory`: its
        revision; `d:<day or month>`: money spent; `heard`: the hour when they last wrote;
        `via`: the channel that they last wrote by; `attention`: their allowance;
        `forgotten`: memory's versions are whole from this time on; `dreamed`: the time up to
        which dreams have read; `g:<gate>`: its state; `busy:<tool>`: a call that outlived its run;
        `call:<thread>`: when the model call for which that thread has reserved money must end;
        `trace:<thread>`: its open run and that run's trace, if tracing is on; `suspended`."""
        return f"{self.shard.base}:user:{self.user}"

    @property
    def threads(self) -> str:
        """Set: the names of their threads."""
        return f"{self.shard.base}:threads:{self.user}"

    @property
    def seen(self) -> str:
        """Sorted set: fingerprints of their recent events, by time."""
        return f"{self.shard.base}:seen:{self.user}"

    @property
    def timers(self) -> str:
        """Hash: timers and schedules, by key."""
        return f"{self.shard.base}:timers:{self.user}"

    @property
    def parcels(self) -> str:
        """Hash: items and retried events on their way to one of their inboxes, by key."""
        return f"{self.shard.base}:parcels:{self.user}"

    @property
    def undone(self) -> str:
        """Hash that expires: the actions that have been undone."""
        return f"{self.shard.base}:undone:{self.user}"

    @property
    def credentials(self) -> str:
        """Hash: their sealed credentials, by service. `revision:<service>`: changes with the
        secret. `asked:<service>`: until when they are not asked again to connect it."""
        return f"{self.shard.base}:credentials:{self.user}"

    def refreshing(self, service: str) -> str:
        """String that expires: the proxy that is refreshing their grant."""
        return f"{self.shard.base}:refreshing:{service}:{self.user}"

    @property
    def digest(self) -> str:
        """List: unprompted messages that wait for their next digest."""
        return f"{self.shard.base}:digest:{self.user}"

    @property
    def requests(self) -> str:
        """Hash: waiting requests, by id."""
        return f"{self.shard.base}:requests:{self.user}"

    @property
    def approvers(self) -> str:
        """Set: the other users who have been sent a request of theirs."""
        return f"{self.shard.base}:approvers:{self.user}"

    @property
    def index(self) -> str:
        """Hash: the entry of each memory file, by path."""
        return f"{self.shard.base}:index:{self.user}"

    @property
    def files(self) -> str:
        """Hash: the text of each memory file that is not in the object store, by path."""
        return f"{self.shard.base}:files:{self.user}"

    @property
    def workspace(self) -> str:
        """Hash. `saved`: their sandbox's snapshot. `holder` and `until`: the lease on it."""
        return f"{self.shard.base}:workspace:{self.user}"

    @property
    def versions(self) -> str:
        """Hash: the earlier versions and the deletions of memory files, by "<revision> <path>"."""
        return f"{self.shard.base}:versions:{self.user}"

    @property
    def dead(self) -> str:
        """Hash: their dead letters, by id."""
        return f"{self.shard.base}:dead:{self.user}"


class AgentKeys:
    """The keys of an agent as a whole, which live in its first shard, and the way to the rest."""

    def __init__(self, namespace: str, agent: str) -> None:
        self.shards = [ShardKeys(namespace, agent, number) for number in range(SHARDS)]
        self.clock = self.shards[0].clock
        self._base = self.shards[0].base
        self.claimed = f"{self._base}:claimed", f"{self._base}:claimed-ahead"
        """Hash. `to`: every event up to this sequence was claimed; `rewound`: as the shards had it
        then. And a sorted set of the sequences above `to` that were claimed. Not on a cluster."""
        self.declaration = f"{self._base}:declaration"
        """String: the schedules in force."""
        self.newest = f"{self._base}:newest"
        """Hash. `version`: the newest worker's. `channel:<name>`: each ever had."""
        self.limits = f"{self._base}:limits"
        """String: the newest worker's limits, for clients that write memory."""
        self.proxy = f"{self._base}:proxy"
        """String: the newest proxy's public key and URL, and the services that users connect."""
        self.any_credentials = f"{namespace}:{{*}}:{agent}:credentials:*"
        """A pattern for every user's `credentials`."""
        self.prefixes = f"{self._base}:prefixes"
        """Hash: the frozen `system` and `tools` of sessions, by version."""
        self.deployed = f"{self._base}:deployed"
        """Sorted set: those versions, by when a worker last ran them."""
        self.applied = f"{self._base}:applied"
        """Hash: the record of each stored version, by its id."""
        self.manifests = f"{self._base}:manifests"
        """Hash: the manifest of each stored version."""
        self.workers = f"{self._base}:workers"
        """Sorted set: the agent workers that may be running, by when each last said so."""
        self.shadows = f"{self._base}:shadows"
        """Hash: the versions that have a shadow's namespace, and how far each has been fed."""
        self.sources = f"{self._base}:sources"
        """Set: the names of the sources that have saved a value."""

    def source(self, name: str) -> str:
        """Hash: what a source has saved. A mailbox's address is the second word of its fields."""
        return f"{self._base}:source:{name}"

    def turn(self, chore: str) -> str:
        """String that expires: some process is doing a chore that one is enough for."""
        return f"{self._base}:turn:{chore}"

    def pace(self, channel: str) -> str:
        """Sorted set that expires: the permits in use of a channel as a whole."""
        return f"{self._base}:channel-pace:{channel}"

    def place_pace(self, channel: str, place: str) -> str:
        """Sorted set that expires: the permits in use of a user, or of a chat that users may share.
        With " line" after it, a string that expires: when the last who waits for one will ask."""
        return f"{self._base}:place-pace:{channel}:{place}"

    def link_code(self, digest: str) -> str:
        """String that expires: whom a one-time code links, by the code's hash."""
        return f"{self._base}:link-code:{digest}"

    def link_codes(self, user: str) -> str:
        """Set that expires: the keys of a user's one-time codes and invitations."""
        return f"{self._base}:link-codes:{user}"

    def identities(self, source: str) -> str:
        """Hash: the links at a source, by identity."""
        return f"{self._base}:identities:{source}"

    def links(self, user: str) -> str:
        """Hash: a user's links, by source."""
        return f"{self._base}:links:{user}"

    def minter(self, id: str) -> str:
        """String that expires: the public key of a worker's tokens for the proxy."""
        return f"{self._base}:minter:{id}"

    def revoked(self, id: str) -> str:
        """String that expires: a token for the proxy whose call has ended."""
        return f"{self._base}:revoked:{id}"

    def invitation(self, id: str) -> str:
        """Hash that expires. `for`: whom a link connects to what; `challenge`: its PKCE's."""
        return f"{self._base}:invitation:{id}"

    def model_pace(self, model: str) -> str:
        """List: the times of the latest calls of a model."""
        return f"{self._base}:model-pace:{model}"

    def fund(self, period: str) -> str:
        """String: money spent or reserved in a day or month, if the agent as a whole has a cap."""
        return f"{self._base}:fund:{period}"

    @property
    def holds(self) -> str:
        """Sorted set: the model calls that hold some of those funds, by when each must end."""
        return f"{self._base}:holds"

    def hold(self, call: str) -> str:
        """String that expires: what a model call under way has reserved of those funds."""
        return f"{self._base}:hold:{call}"

    def of(self, address: Address) -> UserKeys:
        """The keys of an inbox and its user."""
        return UserKeys(self.shards[crc32(address.user.encode()) % SHARDS], address)
