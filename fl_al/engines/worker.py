"""Flower's simulation actor, with the ClientApp loaded before the first message comes."""

import gc
from functools import partial
from importlib import import_module

from flwr.app import Context, Message

from fl_al.deferred import defer
from fl_al.engines.apps import CLIENT_APP, NEEDED
from fl_al.engines.inline import failure
from fl_al.references import follow

defer("flwr.simulation")  # the rest of it imports a web server and a database

from flwr.simulation.ray_transport.ray_actor import VirtualClientEngineActor  # noqa: E402


class Worker(VirtualClientEngineActor):
    def __init__(self) -> None:
        gc.disable()  # imports make no garbage, and looking for it adds a quarter to their time
        for name in NEEDED:
            import_module(name)
        gc.freeze()
        gc.enable()

    def answer(self, message: Message, context: Context) -> Message:
        try:
            return self.run(partial(follow, CLIENT_APP, "clientapp"), message, "", context)[1]
        except Exception as error:
            return failure(message, error)
