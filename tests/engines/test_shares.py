from types import SimpleNamespace

import pytest
from flwr.common.config import parse_config_args
from flwr.proto.federation_config_pb2 import SimulationConfig

from fl_al.engines import shares


@pytest.fixture
def resources(monkeypatch):
    """What Flower makes of our flag on a machine of some size."""

    def resources(sites, cores, gpus=0, gigabytes=256):
        memory = SimpleNamespace(available=gigabytes * 2**30)
        monkeypatch.setattr(shares.psutil, "virtual_memory", lambda: memory)
        keys = parse_config_args([shares.federation_config(sites, cores, gpus)])
        return SimulationConfig(**{key.replace("-", "_"): value for key, value in keys.items()})

    return resources


@pytest.mark.parametrize(
    ("sites", "cores", "gigabytes", "workers", "each"),
    [(5, 2, 64, 2, 1), (5, 16, 64, 5, 3), (1, 8, 64, 1, 8), (100, 16, 3, 3, 5), (5, 1, 0, 1, 1)],
)
def test_workers_fit_sites_cores_and_memory(resources, sites, cores, gigabytes, workers, each):
    config = resources(sites, cores, gigabytes=gigabytes)
    assert config.num_supernodes == sites
    assert (config.client_resources_num_cpus, config.init_args_num_cpus) == (each, workers * each)
    assert not config.HasField("client_resources_num_gpus")


@pytest.mark.parametrize("gpus", [1, 2, 3, 8])
@pytest.mark.parametrize("sites", [1, 2, 3, 5, 10, 1000])
def test_every_worker_gets_a_share_of_a_gpu(resources, sites, gpus):
    config = resources(sites, 192, gpus)
    workers = config.init_args_num_cpus // config.client_resources_num_cpus
    share = config.client_resources_num_gpus
    assert workers == min(sites, gpus * shares.WORKERS_PER_GPU)
    assert 0 < share <= 1
    assert workers <= gpus * int(1 / share)
    assert share == 1 or workers > gpus * int(0.5 / share)


@pytest.mark.parametrize(
    ("cores", "gpus", "expected"),
    [
        ([1, 1], 0, (2, 1, 0)),
        ([64, 64], 0, (4, 25, 0)),
        ([64, 4], 0, (5, 4, 0)),
        ([10, 10], 2, (4, 4, 0.5)),
    ],
)
def test_each_site_asks_for_its_share_of_the_cluster(cores, gpus, expected):
    assert shares.shares(5, cores, gpus) == expected
