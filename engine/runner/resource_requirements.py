"""The hardware that a task can use, derived from the traits of the models that it trains or runs."""

from collections.abc import Iterable, Mapping

from engine.config.kinds import AGENT_KINDS
from engine.config.model_settings import Traits
from engine.config.resolved import ResolvedConfig
from engine.plan.labels import TRAINING_KINDS, TaskKind
from engine.plan.task import TaskSpec
from engine.plan.task_settings import get_model_kind
from engine.roles import Input
from engine.stages import STAGES
from engine.store.run_devices import LocalDevices

CPU_GROUP = "cpu"
SINGLE_PROCESS_SUFFIX = ":single-process"
EXTERNAL_TRANSLATION_GROUP = "translate:external"
_MAX_THREADS = 16
_FOREIGN_MODEL_TRAITS = Traits(uses_gpu=True)
"""For an ensemble or another run's model, which no task of this run trains."""


type ModelTraits = Mapping[str, Traits]
"""The traits of a run's models, by the key of their training task."""


def collect_model_traits(tasks: Iterable[TaskSpec]) -> ModelTraits:
    return {task.key: get_model_kind(task.settings).traits for task in tasks if task.kind in TRAINING_KINDS}


def _list_used_traits(task: TaskSpec, model_traits: ModelTraits) -> list[Traits]:
    if task.kind in TRAINING_KINDS:
        return [model_traits[task.key]]
    model_keys = list(Input.MODEL.select_members(task.input_keys).values()) or [task.input_keys[Input.AGENT]]
    return [model_traits.get(key, _FOREIGN_MODEL_TRAITS) for key in model_keys]


def is_instant(task: TaskSpec) -> bool:
    """Whether it is the training task of a model that needs no training."""
    return task.kind in TRAINING_KINDS and not get_model_kind(task.settings).traits.is_trained


def is_distributed(task: TaskSpec) -> bool:
    return task.kind in TRAINING_KINDS and get_model_kind(task.settings).traits.is_distributed


def runs_model(task: TaskSpec) -> bool:
    return STAGES[task.kind].runs_model and not is_instant(task)


def can_use_gpu(task: TaskSpec, model_traits: ModelTraits) -> bool:
    return runs_model(task) and any(traits.uses_gpu for traits in _list_used_traits(task, model_traits))


def _runs_external_program(task: TaskSpec, model_traits: ModelTraits) -> bool:
    return any(traits.is_external_program for traits in _list_used_traits(task, model_traits))


def needs_torch(task: TaskSpec, model_traits: ModelTraits) -> bool:
    """Whether it uses torch when it runs on a GPU."""
    return can_use_gpu(task, model_traits) and not _runs_external_program(task, model_traits)


def compute_thread_count(
    task: TaskSpec, model_traits: ModelTraits, config: ResolvedConfig, devices: LocalDevices
) -> int:
    """Divide the run's cores among the sibling tasks of `task`. The count, and so the result, ignores timing."""
    has_gpus = bool(devices["gpus"])
    runs_model_on_cpu = runs_model(task) and not (has_gpus and can_use_gpu(task, model_traits))
    # Multithreading makes the embeddings nondeterministic, which a GPU run already is.
    precedes_gpu_training = has_gpus and task.kind in (TaskKind.LEXICON, TaskKind.EMBEDDINGS)
    if not runs_model_on_cpu and not precedes_gpu_training:
        return 1
    return max(1, min(_MAX_THREADS, devices["cores"] // _count_sibling_tasks(task, config)))


def _count_sibling_tasks(task: TaskSpec, config: ResolvedConfig) -> int:
    """Count the tasks that can run concurrently with `task`, including itself."""
    agents = config["agents"].values()
    if task.kind in (TaskKind.AGENT, TaskKind.EMBEDDINGS):
        return sum(AGENT_KINDS[agent["kind"]].traits.is_trained for agent in agents)
    direction_count = 2
    if task.kind in (TaskKind.STUDENT, TaskKind.LEXICON):
        return direction_count
    return direction_count * len(agents)


def get_slurm_group(task: TaskSpec, model_traits: ModelTraits) -> str:
    """Return the name of its table under [slurm], with a suffix if it uses GPUs in an unusual way."""
    if not can_use_gpu(task, model_traits):
        return CPU_GROUP
    if task.kind in TRAINING_KINDS:
        return str(task.kind) if is_distributed(task) else task.kind + SINGLE_PROCESS_SUFFIX
    return EXTERNAL_TRANSLATION_GROUP if _runs_external_program(task, model_traits) else str(TaskKind.TRANSLATE)
