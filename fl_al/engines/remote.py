"""The server's view of sites on Ray: a grid whose messages go through the host."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from flwr.app import Message, UserConfig

from fl_al.engines.inline import InlineGrid, simulated_nodes
from fl_al.engines.ray import Host
from fl_al.errors import BadInput
from fl_al.job import Job

PATIENCE = 120  # seconds, for a cluster's nodes to look at the files


class RemoteGrid(InlineGrid):
    def __init__(self, host: Host, sites: int, run_config: UserConfig) -> None:
        super().__init__(simulated_nodes(sites), run_config)
        self._host = host

    def deliver(self, message: Message) -> None:
        self._host.send((message, self._contexts[message.metadata.dst_node_id]))

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        while reply := self._host.receive(0):
            self._replies[reply.metadata.reply_to_message_id] = reply
        return super().pull_messages(message_ids)


def check_cluster(host: Host, folder: Path, job: Job) -> None:
    """Refused unless each node with cores shares `folder` with this one, and has the inputs."""
    with tempfile.NamedTemporaryFile(prefix=".probe-", dir=folder) as probe:
        host.send([probe.name, *_inputs(job)])
        while isinstance(unseen := host.receive(PATIENCE), Message):
            pass  # a late reply to an earlier job
    if unseen is None:
        raise BadInput(f"engine: the nodes of the Ray cluster at {host.address} do not answer")
    for node, path in unseen:
        what = f"the run folder {folder}" if path == probe.name else path
        raise BadInput(
            f"engine: the cluster's node {node} cannot see {what}. Put it on a disk that all "
            "nodes share, under the same path"
        )


def _inputs(job: Job) -> list[str]:
    """The user's files. A saved job names them all by absolute paths."""
    texts = {str(value) for arm in job.arms for value in arm.config.model_dump().values()}
    paths = (text.rpartition(":")[0] if ".py:" in text else text for text in texts)
    return sorted(path for path in paths if Path(path).is_absolute() and os.access(path, os.F_OK))
