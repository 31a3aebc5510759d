"""Both apps in this process, for tests, notebooks and debuggers."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from uuid import uuid4

from flwr.app import Context, Error, Message, RecordDict, UserConfig
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from fl_al.config import Config
from fl_al.engines.apps import CLIENT_APP, SERVER_APP
from fl_al.job import Job
from fl_al.references import describe, follow

FIRST_NODE = 100


class InlineGrid(Grid):
    """A message is answered as it is pushed."""

    def __init__(self, node_configs: Iterable[UserConfig], run_config: UserConfig) -> None:
        TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, 1, SUPERLINK_NODE_ID
        self._app = follow(CLIENT_APP, "clientapp")
        self._run = Run.create_empty(run_id=1)
        self._replies: dict[str, Message] = {}
        self._contexts = {
            node: Context(1, node, config, RecordDict(), run_config)
            for node, config in enumerate(node_configs, FIRST_NODE)
        }

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._contexts)

    def deliver(self, message: Message) -> Message | None:
        """The site's reply. Tests override this to lose, delay and garble messages."""
        try:
            return self._app(message, self._contexts[message.metadata.dst_node_id])
        except Exception as error:
            return failure(message, error)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            ids.append(str(uuid4()))
            message.metadata.__dict__["_message_id"] = ids[-1]  # as Flower's own grids do
            if reply := self.deliver(message):
                self._replies[ids[-1]] = reply
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(id) for id in message_ids if id in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


def failure(message: Message, error: Exception) -> Message:
    return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, describe(error)), reply_to=message)


def simulated_nodes(sites: int) -> list[UserConfig]:
    return [{"partition-id": site, "num-partitions": sites} for site in range(sites)]


def serve(grid: Grid, run_config: UserConfig) -> None:
    context = Context(1, SUPERLINK_NODE_ID, {}, RecordDict(), run_config)
    follow(SERVER_APP, "serverapp")(grid, context)


class Inline:
    name = "inline"

    def grid(self, folder: Path, job: Job, run_config: UserConfig) -> Grid:
        return InlineGrid(simulated_nodes(job.config.clients), run_config)


def start(configs: list[Config], address: str) -> nullcontext[Inline]:
    return nullcontext(Inline())
