"""How a run's method deviates from the paper's."""

from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.config.resolved import ResolvedConfig

_PAPER_BEAM_SIZE = 5


def list_deviations(config: ResolvedConfig, has_student: bool) -> list[str]:
    """The tables are not validated again, so that a stricter later version still reports a stored run."""
    deviations: dict[str, bool] = {}
    for table in config["agents"].values():
        if table["kind"] in AGENT_KINDS:
            agent = AGENT_KINDS[table["kind"]].model_construct(**table)
            for description, applies in agent.get_paper_deviations().items():
                deviations[description] = applies or deviations.get(description, False)
    beam_size = config["translation"]["beam"]
    deviations[f"cross-translation has beam {beam_size}"] = beam_size != _PAPER_BEAM_SIZE
    if has_student and config["student"]["kind"] in STUDENT_KINDS:
        student = STUDENT_KINDS[config["student"]["kind"]].model_construct(**config["student"])
        deviations |= student.get_paper_deviations(config["k"])
    return [description for description, applies in deviations.items() if applies]
