"""Estimating the disk space that a plan needs."""

from collections.abc import Iterable, Mapping

from engine.config.experiment import Config
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.labels import TaskKind
from engine.plan.task import TaskSpec
from engine.plan.tasks import list_nodes
from engine.roles import MONO

# Three checkpoints exist while one is written, each with four float32 copies of the weights; then the saved model.
_BYTES_PER_PARAMETER = 3 * 4 * 4 + 8


def estimate_disk_bytes(config: Config, texts: Mapping[str, TextMetadata], tasks: Iterable[TaskSpec]) -> int:
    """Return the peak usage beyond the preprocessed inputs, if all of `tasks` ran at once."""
    agent_parameters = {name: agent.count_parameters() for name, agent in config.agents.items()}
    starts_from_agent = config.student.get_prerequisites().needs_best_agent
    student_parameters = max(agent_parameters.values()) if starts_from_agent else config.student.count_parameters()
    node_bytes = {node.id: texts[MONO.get_role(node.root)].size for node in list_nodes(config)}
    total_bytes = 0
    for task in tasks:
        match task.kind:
            case TaskKind.TRANSLATE:
                total_bytes += node_bytes[task.id.subject]
            case TaskKind.AGENT:
                total_bytes += _BYTES_PER_PARAMETER * agent_parameters[task.id.subject]
            case TaskKind.STUDENT:
                total_bytes += _BYTES_PER_PARAMETER * student_parameters
    return total_bytes
