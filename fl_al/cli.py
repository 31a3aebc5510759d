"""The `fl-al` command."""

import atexit
import gc
import os
import pkgutil
import signal
import sys
from importlib import import_module

import typer

from fl_al import commands
from fl_al.errors import BadInput, RunFailed, Waiting

app = typer.Typer(
    help="Federated active learning, with one ε that covers the selection too.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"fl_al.commands.{module.name}").command)


def _leave_garbage() -> None:
    if "triton" not in sys.modules:  # torch's optimisers load it, and it would report leaks
        gc.freeze()


def main() -> None:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # spinning threads crawl on a busy machine
    # Looking for garbage among torch's objects adds a second to the start, and one to the end.
    gc.set_threshold(20_000)
    atexit.register(_leave_garbage)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (BadInput, RunFailed, Waiting, OSError) as error:
        print(f"fl-al: {error}", file=sys.stderr)
        sys.exit({BadInput: 2, Waiting: 3}.get(type(error), 1))
