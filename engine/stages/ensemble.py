"""Building the ensemble: Transformers of one vocabulary, whose probabilities are averaged at each step."""

import shutil
from collections.abc import Mapping

from engine.formats import ENSEMBLE_FORMAT
from engine.job import Job
from engine.plan.task_settings import TaskSettings


def build_ensemble(job: Job[TaskSettings]) -> Mapping[str, object]:
    for name, agent in job.inputs.items():
        agent.verify_files()
        shutil.copytree(agent.path, job.output.path / name, ignore=shutil.ignore_patterns("ct2-*"), dirs_exist_ok=True)
    return {"kind": job.spec.kind, "format": ENSEMBLE_FORMAT, "members": sorted(job.inputs)}
