"""Opening a stored run after its files have moved."""

import pytest

from engine.api import Workspace
from engine.api.run_queries import load_run


@pytest.mark.parametrize("english_files", ["mono.en", ["mono.en"]], ids=["path", "list of paths"])
def test_the_config_directory_is_located_after_it_moves_with_the_workspace(engine, tmp_path_factory, english_files):
    data = {"languages": ["en", "fr"], "mono": [english_files, "mono.fr"]}
    engine.start_run(engine.write_tagging_config(n=1, k=1, data=data), "run", until="agents")
    engine.wait_for_state("run", "done")
    engine.wait_for_processes_to_exit()
    new_directory = tmp_path_factory.mktemp("moved").resolve()
    for path in list(engine.directory.iterdir()):
        path.rename(new_directory / path.name)
    assert load_run(Workspace(new_directory / "workspace"), "run").config_directory == str(new_directory)
