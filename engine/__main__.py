"""`python -m engine`. The controller and workers start here too, without loading the command line."""

import sys
from pathlib import Path

from engine.store.workspace import Workspace

match sys.argv[1:]:
    case ["_worker", workspace_path, task_key, attempt_id]:
        from engine.runner.processes import exit_process
        from engine.runner.worker import run_worker

        exit_process(run_worker(Workspace(Path(workspace_path)), task_key, int(attempt_id)))
    case ["_controller", workspace_path, lock_descriptor]:
        from engine.runner.controller import Controller
        from engine.runner.processes import exit_process

        Controller(Workspace(Path(workspace_path)), int(lock_descriptor)).run()
        exit_process(0)
    case ["_submit", workspace_path, job_name]:
        from engine.runner.slurm_job import submit_job

        submit_job(Workspace(Path(workspace_path)), job_name)
    case _:
        from engine.cli import main

        main()
