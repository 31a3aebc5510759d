"""From a design to finished arms, in as few Flower runs as can hold them."""

from collections import defaultdict
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from fl_al.comparison.design import JOBS, Design, load_design, save_design
from fl_al.comparison.outcome import saved_jobs
from fl_al.config import Config
from fl_al.engines import Engine
from fl_al.errors import BadInput
from fl_al.folder import locked
from fl_al.job import Job
from fl_al.launching import drive
from fl_al.preparation import plan_job, save_job
from fl_al.reports.write import write_comparison

# What a sum, or the engine, has only one of.
_SHARED = attrgetter("mode", "clients", "honest", "dropout_rate", "timeout", "device")


def conduct(folder: Path, design: Design, saved: Design | None, engine: Engine) -> None:
    """Run the arms that are missing or unfinished. `saved` is the design that `design` extends.

    The design is saved before its jobs, so whatever a crash leaves out is found missing.
    """
    jobs = saved_jobs(folder)
    new = _missing_jobs(design, list(jobs.values()))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"out: cannot write to {folder}: {error.strerror}") from None
    with locked(folder, "launcher"):
        if load_design(folder) != saved or saved_jobs(folder).keys() != jobs.keys():
            raise BadInput(f"{folder} is in use: another process has just changed it")
        save_design(folder, design)
        for number, job in enumerate(new, max(jobs, default=0) + 1):
            save_job(folder / JOBS / str(number), job)
            jobs[number] = job
        try:
            for number, job in jobs.items():
                drive(folder / JOBS / str(number), job, engine)
        except BaseException:
            with suppress(OSError):  # a full disk must not hide the first fault
                write_comparison(folder, again=False)
            raise
        write_comparison(folder, again=False)


def _missing_jobs(design: Design, jobs: list[Job]) -> list[Job]:
    """Checked in full, and not yet saved."""
    placed = {arm.folder for job in jobs for arm in job.arms}
    groups: dict[tuple[object, ...], dict[str, Config]] = defaultdict(dict)
    for entry in design.entries:
        if entry.place not in placed:
            config = design.config(entry)
            groups[_SHARED(config)][entry.place] = config
    return [plan_job(configs) for configs in groups.values()]
