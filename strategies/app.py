"""The ServerApp. It starts a job from Flower's run config, or goes on with a saved one."""

from pathlib import Path

import joblib
import torch
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fl_al.config import Config, parse
from fl_al.engines.shares import federation_config
from fl_al.errors import BadInput, RunFailed, Waiting
from fl_al.folder import locked, set_status
from fl_al.job import Job, open_job
from fl_al.messages import Identity
from fl_al.preparation import create_job, new_folder
from fl_al.references import describe
from fl_al.reports.write import write_reports

from .active import PrivateActiveLearning
from .outputs import Log
from .sites import Sites
from .synthetic import SyntheticLearning

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    keys = dict(context.run_config)
    out, resume, quiet = (keys.pop(key, "") for key in ("out", "resume", "quiet"))
    if resume:
        folder = Path(str(resume)).expanduser().resolve()
        job = open_job(folder)
        sites = Sites(grid, job.config.timeout)
    else:
        # The nodes say how many sites there are, so `honest-clients` is checked against them.
        wanted = parse(keys | {"honest-clients": 0})
        sites, folder = Sites(grid, wanted.timeout), new_folder(str(out))
        node = sites.gather()
        _advise(wanted, node)
        job = create_job(folder, {".": parse(keys | {"clients": node.sites})}, node.simulated)
    with locked(folder, "server"):
        _drive(job, folder, sites, Log(folder, bool(quiet)))


def _drive(job: Job, folder: Path, sites: Sites, log: Log) -> None:
    try:
        set_status(folder, job, "running")
        if (found := sites.gather().sites) != job.config.clients:
            raise RunFailed(f"this run has {job.config.clients} sites, but the nodes say {found}")
        strategy = SyntheticLearning if job.config.mode == "synthetic" else PrivateActiveLearning
        strategy(job, folder, sites, log).run()
        set_status(folder, job, "done")
        if not log.quiet:  # else `fl-al` launched the run, and writes them
            for arm in job.arms:
                write_reports(folder / arm.folder)
    except Waiting as waiting:
        set_status(folder, job, "waiting")
        return log(f"waiting: {waiting}; the run folder is {folder}")
    except Exception as error:
        log(f"failed: {error if isinstance(error, BadInput | RunFailed) else describe(error)}")
        set_status(folder, job, "failed")
        raise
    return log(f"done: the run folder is {folder}")


def _advise(wanted: Config, node: Identity) -> None:
    """Only Flower's federation config can add nodes or give them a GPU: an app cannot."""
    gpus = torch.cuda.device_count() if wanted.device != "cpu" else 0
    flag = f'--federation-config "{federation_config(wanted.clients, joblib.cpu_count(), gpus)}"'
    if node.simulated and node.sites != wanted.clients:
        print(f"Flower started {node.sites} nodes. For {wanted.clients} sites, add {flag}")
    elif node.simulated and gpus and not node.has_gpu:
        print(f"A GPU sits unused. To share it among the sites, add {flag}")
    if node.sites != wanted.clients and gpus and not node.has_gpu:
        print("That also shares the GPU, which sits unused, among them.")
