"""What the operator, or the simulation, says about this site in Flower's node config."""

import sys
from pathlib import Path
from typing import Annotated, Self

from flwr.app import UserConfig
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from fl_al.errors import Refusal
from fl_al.messages import Address


def _existing(data: str) -> str:
    path = Path(data).expanduser()
    if not (data and path.exists()):
        raise ValueError("there is no such file or folder")
    return str(path.resolve())


def _lasting(folder: Path) -> Path:
    """A relative one would give a node that starts elsewhere a new ledger, and a new budget."""
    folder = folder.expanduser()
    if not folder.is_absolute():
        raise ValueError("give an absolute path")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder: {error.strerror}") from None
    return folder


def _on_a_supernode() -> bool:
    """Flower's context does not tell its runtimes apart, but the program that it starts does."""
    return Path(sys.argv[0]).stem == "flwr-clientapp"


class Node(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        allow_inf_nan=False,
        extra="forbid",
        strict=True,
    )

    site: int = Field(alias="partition-id", ge=0)
    sites: int = Field(alias="num-partitions", ge=1)
    data: Annotated[str, AfterValidator(_existing)] = ""
    ledger_dir: Annotated[Path, Field(strict=False), AfterValidator(_lasting)] | None = None
    site_budget: float | None = Field(None, gt=0)
    site_delta: float = Field(1e-5, ge=1e-12, le=0.1)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.site >= self.sites:
            raise ValueError("partition-id: sites count from 0, so it must be below num-partitions")
        # A simulated site reads and writes wherever the server says.
        if self.model_fields_set != {"site", "sites"} or _on_a_supernode():
            for key, value in ("data", self.data), ("ledger-dir", self.ledger_dir):
                if not value:
                    raise ValueError(f"{key}: a deployed node needs this key")
        return self

    @classmethod
    def of(cls, node_config: UserConfig) -> Node:
        """The refusal reaches the server, so it names keys and never their values."""
        try:
            return cls.model_validate(node_config)
        except ValidationError as error:
            keys = ", ".join(str(field.alias) for field in cls.model_fields.values())
            plain = {"missing": "is missing", "extra_forbidden": f"is not one of {keys}"}
            faults = [
                ": ".join([*map(str, fault["loc"][:1]), plain.get(fault["type"], fault["msg"])])
                for fault in error.errors()
            ]
            text = "; ".join(faults).replace("Value error, ", "").replace("Input should", "should")
            raise Refusal(f"node config: {text}") from None

    @property
    def simulated(self) -> bool:
        return not self.data

    def folder(self, address: Address, arm: str = ".") -> Path:
        """This site's private folder for a job, or for one of its arms."""
        if self.ledger_dir is None:
            if not Path(address.folder).is_dir():
                raise Refusal("its machine cannot see the run folder")
            return Path(address.folder, arm, "sites", str(self.site)).resolve()
        if not address.job.isalnum():
            raise Refusal("the job's id is malformed")
        own = self.ledger_dir / "runs" / address.job
        return own if arm == "." else own / "-".join(Path(arm).parts).strip("/.")
