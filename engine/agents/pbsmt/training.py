"""Training the `pbsmt` agent."""

import shutil

from engine.agents.lexicons import load_lexicons
from engine.agents.pbsmt.spec import PbsmtAgent
from engine.agents.validation import report_validation
from engine.errors import StopRequested
from engine.job import Job
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import AgentTaskSettings
from engine.roles import Input
from engine.statistical.back_translation import PhraseTableTrainer, train_monolingual_models
from engine.statistical.phrase_system import MonolingualModels, PhraseSystem, load_tables, save_tables
from engine.store.artifacts import Artifact


class PbsmtResult(TrainingResult):
    phrase_pairs: list[int]
    """The size of each direction's phrase table."""


def train_agent(job: Job[AgentTaskSettings]) -> PbsmtResult:
    """A stop request interrupts the training at once, and loses only the current round."""
    settings = PbsmtAgent.from_payload(job.settings["agent"])
    seed = job.settings["seed"]
    total_steps = settings.total_steps
    corpora = job.open_monolingual_texts()
    lexicons = load_lexicons(job.inputs[Input.LEXICON])

    checkpoints = [Artifact(job.scratch / f"step-{step}") for step in range(total_steps + 1)]
    last_step = next((step for step in range(total_steps, 0, -1) if checkpoints[step].is_up_to_date({})), 0)
    job.report_resume(last_step)
    job.report_progress(last_step, total_steps)

    monolingual_checkpoint = Artifact(job.scratch / "languages")
    if not monolingual_checkpoint.is_up_to_date({}):
        monolingual_checkpoint.invalidate_manifest()
        train_monolingual_models(job.languages, corpora, lexicons, settings, seed).save(monolingual_checkpoint.path)
        monolingual_checkpoint.write_manifest({}, {})
    monolingual_models = MonolingualModels.load(monolingual_checkpoint.path)

    trainer = PhraseTableTrainer(corpora, lexicons, monolingual_models, settings, seed, job.runtime.threads)
    tables = load_tables(checkpoints[last_step].path) if last_step else []
    lines_per_round = sum(min(len(corpus), settings.sample_lines) for corpus in corpora)
    for step in range(last_step + 1, total_steps + 1):
        # numba can swallow the exception of a stop request that arrives while it compiles.
        if job.is_stop_requested():
            raise StopRequested
        tables = trainer.refine_tables(tables, step) if tables else trainer.induce_tables()
        report_validation(job, PhraseSystem(monolingual_models, tables), job.list_directions(), step)
        checkpoints[step].invalidate_manifest()
        save_tables(checkpoints[step].path, tables)
        checkpoints[step].write_manifest({}, {})
        shutil.rmtree(checkpoints[max(step - 2, 0)].path, ignore_errors=True)
        job.report_checkpoint()
        job.report_progress(step, total_steps, lines_per_round if step > 1 else 0)

    monolingual_models.save(job.output.path)
    save_tables(job.output.path, tables)
    return {"phrase_pairs": [len(table.targets) for table in tables]}
