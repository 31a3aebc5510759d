"""Talking to sites by their stable ids, when any of them may be late, dead or babbling."""

import time
from collections.abc import Callable, Iterable, Mapping

import joblib
from flwr.app import Message, MessageType
from flwr.serverapp import Grid
from msgspec import DecodeError

from fl_al.errors import RunFailed
from fl_al.messages import (
    WAITING,
    Contribute,
    Declined,
    Hello,
    Identity,
    Reply,
    Request,
    pack,
    unpack,
)

PATIENCE = 30  # seconds to wait for nodes that have not registered yet


class Sites:
    def __init__(self, grid: Grid, timeout: float) -> None:
        self.grid, self.timeout = grid, timeout
        self.identities: dict[int, Identity] = {}  # by node
        self.nodes: dict[int, int] = {}  # by site
        self.troubles: dict[int, str] = {}  # by node: why its last answer is missing
        self._overdue: dict[str, int] = {}  # a node gets nothing new until it has answered

    def gather(self) -> Identity:
        """Wait for the nodes to register, and give the first one's identity."""
        start = time.monotonic()
        while True:
            self.greet_newcomers()
            first, waited = next(iter(self.identities.values()), None), time.monotonic() - start
            registered = len(self.identities.keys() | self.troubles.keys())
            if first and (registered >= first.sites or waited > min(PATIENCE, self.timeout)):
                return first
            if not first and waited > (PATIENCE if self.troubles else self.timeout):
                reasons = "; ".join(set(self.troubles.values())) or "none registered in time"
                raise RunFailed(f"no site answered: {reasons}")
            time.sleep(0.05)

    def greet_newcomers(self) -> None:
        online = set(self.grid.get_node_ids())
        hellos = [self._message(node, Hello()) for node in online - set(self.identities)]
        for node, identity in self._read(self.exchange(hellos), Identity).items():
            site = identity.site
            if self.nodes.get(site) in online:
                raise RunFailed(f"two nodes have the partition-id {site}")
            if not 0 <= site < identity.sites:
                raise RunFailed(f"partition-id {site} is not below num-partitions")
            self.identities[node], self.nodes[site] = identity, node

    def ask[R: Reply](self, requests: Mapping[int, Request], kind: type[R]) -> dict[int, R]:
        return self.read(self.exchange(self.messages(requests)), kind)

    def messages(self, requests: Mapping[int, Request]) -> list[Message]:
        known = requests.keys() & self.nodes.keys()
        return [self._message(self.nodes[site], requests[site]) for site in sorted(known)]

    def read[R: Reply](self, replies: Iterable[Message], kind: type[R]) -> dict[int, R]:
        """The sound replies of that kind, in the order of the sites' ids."""
        by_node = self._read(replies, kind)
        return {site: by_node[node] for site, node in sorted(self.nodes.items()) if node in by_node}

    def waiting(self, replies: Iterable[Message]) -> list[int]:
        """The sites whose reply is that a person has yet to answer."""
        return [site for site, no in self.read(replies, Declined).items() if no.reason == WAITING]

    def trouble(self, site: int) -> str:
        if site in self.nodes:
            return self.troubles.get(self.nodes[site], "absent")
        nameless = {why for node, why in self.troubles.items() if node not in self.identities}
        return f"absent; an unnamed node: {min(nameless)}" if nameless else "absent"

    def exchange(
        self, messages: Iterable[Message], meanwhile: Callable[[], None] = lambda: None
    ) -> list[Message]:
        """A worker that has died fails whichever message it gets, so failures get a second try.

        They go one at a time, which sends them to the worker that answered last. `meanwhile`
        runs as soon as the sites leave a core free.
        """
        sent = {message.metadata.dst_node_id: message for message in messages}
        pending, start = self._send(sent.values()), time.monotonic()
        alongside = any(node.simulated for node in self.identities.values())
        replies = self._collect(pending, self.timeout * alongside, but=joblib.cpu_count() - 1)
        waited = time.monotonic() - start
        meanwhile()
        replies |= self._wait_for(pending, self.timeout - waited)
        for node in [node for node, reply in replies.items() if reply.has_error()]:
            again = Message(sent[node].content, node, sent[node].metadata.message_type)
            replies |= self._wait_for(self._send([again]), self.timeout)
        return list(replies.values())

    def wait_for_overdue(self) -> bool:
        """Whether another try could fare better: no node is overdue, or one has now answered."""
        return not self._overdue or bool(self._collect(self._overdue, self.timeout))

    def _send(self, messages: Iterable[Message]) -> dict[str, int]:
        """The nodes that were sent one, by its id."""
        self._collect(self._overdue, 0)
        pending: dict[str, int] = {}
        for message in messages:
            node = message.metadata.dst_node_id
            if node not in self._overdue.values():
                self.troubles[node] = f"no answer within the timeout of {self.timeout:g} s"
                pending |= dict.fromkeys(self.grid.push_messages([message]), node)
        return pending

    def _wait_for(self, pending: dict[str, int], seconds: float) -> dict[int, Message]:
        replies = self._collect(pending, seconds)
        self._overdue |= pending
        return replies

    def _collect(self, pending: dict[str, int], seconds: float, but: int = 0) -> dict[int, Message]:
        """Replies by node, until all `but` some have come. What is answered leaves `pending`."""
        replies, start = {}, time.monotonic()
        while len(pending) > but:
            for reply in self.grid.pull_messages(list(pending)):
                replies[pending.pop(reply.metadata.reply_to_message_id)] = reply
            waited = time.monotonic() - start
            if waited >= seconds or len(pending) <= but:
                break
            time.sleep(min(0.5, max(0.005, waited / 50)))
        return replies

    def _read[R: Reply](self, replies: Iterable[Message], kind: type[R]) -> dict[int, R]:
        sound = {}
        for message in replies:
            node = message.metadata.src_node_id
            try:
                reply = None if message.has_error() else unpack(message.content, kind | Declined)
            except DecodeError:
                self.troubles[node] = "its answer was garbage"
                continue
            if reply is None:
                self.troubles[node] = "its node or worker is down"
            elif isinstance(reply, Declined) and kind is not Declined:
                self.troubles[node] = reply.reason or "it failed, and has the cause in error.txt"
            else:
                sound[node] = reply
                self.troubles.pop(node, None)
        return sound

    @staticmethod
    def _message(node: int, request: Request) -> Message:
        kind = MessageType.TRAIN if isinstance(request, Contribute) else MessageType.QUERY
        return Message(pack(request), node, kind)
