import pytest

from tests.support.slurm_cluster import list_missing_programs, run_cluster


@pytest.fixture(scope="module")
def node_resources():
    """The keyword arguments of `run_cluster`. A test module may override this fixture."""
    return {"cpu_count": 4, "gpu_count": 0}


@pytest.fixture(scope="module")
def module_cluster(node_resources):
    if missing_programs := list_missing_programs():
        pytest.skip(f"{', '.join(missing_programs)} not found; install slurm-wlm and munge")
    with run_cluster(**node_resources) as cluster:
        yield cluster


@pytest.fixture
def cluster(module_cluster, engine, monkeypatch):
    """The module's cluster, without the jobs of earlier tests."""
    monkeypatch.setenv("SLURM_CONF", str(module_cluster.config_path))
    module_cluster.hide_existing_jobs()
    yield module_cluster
    engine.kill_processes()
    module_cluster.cancel_active_jobs()
