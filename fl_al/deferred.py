"""Importing one part of a package without the rest."""

import sys
from importlib.util import find_spec, module_from_spec
from typing import Any


def defer(name: str) -> None:
    """Put off the package's `__init__` until something asks for a name that it defines."""
    if name in sys.modules or (spec := find_spec(name)) is None or (loader := spec.loader) is None:
        return
    package = sys.modules[name] = module_from_spec(spec)

    def finish(attribute: str) -> Any:
        del package.__getattr__
        loader.exec_module(package)
        return getattr(package, attribute)

    package.__getattr__ = finish  # type: ignore[method-assign]
