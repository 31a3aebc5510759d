"""A job: the arms that advance together, and what each of its secure sums holds. All public."""

from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from fl_al import codec
from fl_al.config import Config
from fl_al.errors import BadInput
from fl_al.privacy.accountant import Release
from fl_al.secagg.graph import threshold

if TYPE_CHECKING:
    from fl_al.survey.stage import Stage

FORMAT = 1
JOB_FILE = "job.msgpack"


class Arm(Struct, frozen=True):
    """One experiment. Arms that differ only in selection share the survey of the first."""

    folder: str  # relative to the job's
    config: Config
    survey: int


class Part(Struct, frozen=True):
    """One release within a secure sum, and the arms that it is charged to."""

    arms: list[int]
    release: Release


class Job(Struct, frozen=True):
    id: str
    arms: list[Arm]
    simulated: bool
    format: int = FORMAT

    @property
    def config(self) -> Config:
        """For the keys that all arms have in common."""
        return self.arms[0].config

    @property
    def threshold(self) -> int:
        return threshold(self.config.clients, self.config.honest)

    @property
    def rounds(self) -> int:
        return max(arm.config.rounds for arm in self.arms)

    @property
    def is_coherent(self) -> bool:
        """A site checks this, since it charges by `paying` whatever the server has sent."""
        from fl_al.privacy.plan import plan

        def terms(config: Config) -> tuple[object, ...]:
            return plan(config), config.has_guarantee

        return all(
            (arm.config.mode, arm.config.honest) == (self.config.mode, self.config.honest)
            and 0 <= arm.survey <= index
            and self.arms[arm.survey].survey == arm.survey
            and terms(arm.config) == terms(self.arms[arm.survey].config)
            for index, arm in enumerate(self.arms)
        )

    @property
    def paying(self) -> list[Arm]:
        """The arms whose plans compose. Those that share a generator pay for it once."""
        federated = self.config.mode == "federated"
        return [arm for index, arm in enumerate(self.arms) if federated or arm.survey == index]

    @property
    def stages(self) -> tuple[Stage, ...]:
        """An arm has all of these, or none."""
        from fl_al.survey.stages import stages

        return max((stages(arm.config) for arm in self.arms), key=len)

    @property
    def steps(self) -> int:
        """A step is one secure sum: the survey's stages, then any federated rounds."""
        return len(self.stages) + self.rounds * (self.config.mode == "federated")

    def parts(self, step: int, running: Container[int] | None = None) -> list[Part]:
        """In a round, only for the arms that are still `running`."""
        from fl_al.privacy.plan import plan
        from fl_al.survey.stages import stages

        groups = defaultdict(list)
        for index, arm in enumerate(self.arms):
            surveying = len(stages(arm.config))
            rounds = arm.config.rounds * (arm.config.mode == "federated")
            if step < surveying:
                groups[arm.survey].append(index)
            elif step < surveying + rounds and (running is None or index in running):
                groups[index].append(index)
        return [Part(arms, plan(self.arms[arms[0]].config)[step]) for arms in groups.values()]


class _Header(Struct):
    format: int


def open_job(folder: Path) -> Job:
    header = codec.load(folder / JOB_FILE, _Header) if folder.is_dir() else None
    if header is None:
        raise BadInput(f"{folder} holds no run")
    if header.format > FORMAT:
        raise BadInput(f"{folder} has format {header.format}, from a later fl-al: upgrade")
    job = codec.load(folder / JOB_FILE, Job)
    assert job
    return job
