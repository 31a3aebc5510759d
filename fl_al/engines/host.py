"""The process that holds Ray. It hands each of the server's messages to an idle worker.

`flwr run` reaches the same workers through three more processes, which start one after another,
and looks for messages ten times a second.
"""

import os
import sys
import threading
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import ray
from ray._private.node import Node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fl_al.engines.inline import failure
from fl_al.engines.shares import Shares, local_shares, shares
from fl_al.engines.worker import Worker

# Ray's autoscaler, log relay and usage reporter. Each takes a second, and `ray.init` has no switch.
UNUSED = "start_monitor", "start_log_monitor", "start_api_server"


class Workers:
    """A worker that dies is replaced, and the others serve until its successor is ready."""

    def __init__(self, line: Connection, shares: Shares) -> None:
        self.line, self.shares, self.sending = line, shares, threading.Lock()
        self.waiting: SimpleQueue[tuple[Any, Any, int]] = SimpleQueue()

    def answer(self, value: object) -> None:
        with self.sending:
            self.line.send(value)

    def serve(self) -> None:
        kind = ray.remote(num_cpus=self.shares.cores, num_gpus=self.shares.gpus)(Worker)
        while True:
            actor: Any = kind.remote()
            ray.get(actor.__ray_ready__.remote())
            while True:
                message, context, deaths = self.waiting.get()
                try:
                    self.answer(ray.get(actor.answer.remote(message, context)))
                except ray.exceptions.RayError as error:
                    # A lost machine leaves several dead workers, and each fails one message.
                    if deaths < self.shares.workers:
                        self.waiting.put((message, context, deaths + 1))
                    else:
                        self.answer(failure(message, error))
                    break


def machines() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def unseen(paths: list[str]) -> Iterator[tuple[str, str]]:
    """Each node's name, with each path that it lacks."""

    @ray.remote(num_cpus=0)
    def lacking() -> list[str]:
        return [path for path in paths if not Path(path).exists()]

    nodes = machines()
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    looks = [lacking.options(scheduling_strategy=place).remote() for place in places]
    for node, found in zip(nodes, ray.get(looks), strict=True):
        yield from ((f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})", p) for p in found)


def _give_up(fault: threading.ExceptHookArgs) -> None:
    traceback.print_exception(fault.exc_value)
    os._exit(1)


def main(path: str, sites: str, device: str) -> None:
    threading.excepthook = _give_up
    for unused in UNUSED:
        setattr(Node, unused, lambda *_, **__: None)
    with Listener(path) as listener:
        ray.init(log_to_driver=False)
        line = listener.accept()
    if not (resources := [node["Resources"] for node in machines()]):
        sys.exit("the cluster has no node with a CPU")
    cores = [int(node["CPU"]) for node in resources]
    gpus = (device != "cpu") * sum(int(node.get("GPU", 0)) for node in resources)
    if os.environ["RAY_ADDRESS"] == "local":
        workers = Workers(line, local_shares(int(sites), cores[0], gpus))
    else:
        workers = Workers(line, shares(int(sites), cores, gpus))
    for _ in range(workers.shares.workers):
        threading.Thread(target=workers.serve, daemon=True).start()
    while True:
        match line.recv():
            case list(paths):
                workers.answer(list(unseen(paths)))
            case message, context:
                workers.waiting.put((message, context, 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
