"""Planning the training tasks of agents and students, with their prerequisites."""

from collections.abc import Mapping, Sequence

from engine.config.experiment import Config
from engine.config.methods import STUDENT
from engine.config.model_settings import ModelSettings, Prerequisites
from engine.errors import UserError
from engine.files import hash_value
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.labels import TaskKind, TaskLabel
from engine.plan.task import TaskSpec
from engine.plan.task_settings import (
    AgentTaskSettings,
    CorpusSettings,
    EmbeddingsSettings,
    EmbeddingTable,
    ExternalInputs,
    LexiconSettings,
    PretrainedSettings,
    StudentTaskSettings,
    SubwordsSettings,
    TaskSettings,
    TrainingSettings,
)
from engine.roles import MONO, Input, TextCategory, select_texts


def _derive_seed(*parts: object) -> int:
    return int(hash_value(parts)[:8], 16)


class ModelPlanner:
    """Collects tasks in dependency order. Each `add_` method returns the key of the task that it adds."""

    def __init__(
        self, config: Config, texts: Mapping[str, TextMetadata], external_inputs: Mapping[str, ExternalInputs]
    ) -> None:
        self.config = config
        self.texts = texts
        self.external_inputs = external_inputs
        self.languages = list(config.data.languages)
        self.mono_keys = self.get_text_keys(TextCategory.MONO)
        self.tasks: dict[str, TaskSpec] = {}

    def get_text_keys(self, *categories: TextCategory) -> dict[str, str]:
        return {role: text.key for role, text in select_texts(self.texts, *categories).items()}

    def count_lines(self, language: str) -> int:
        return self.texts[MONO.get_role(language)].lines

    def add_task(
        self,
        label: TaskLabel,
        settings: TaskSettings,
        input_keys: Mapping[str, str],
        *,
        after: Sequence[str] = (),
        total: int = 1,
    ) -> str:
        task = TaskSpec(label, settings, dict(input_keys), list(after), total)
        self.tasks.setdefault(task.key, task)
        return task.key

    def add_agent(self, name: str) -> str:
        agent = self.config.agents[name]
        prerequisites = agent.get_prerequisites()
        input_keys = self._add_prerequisites(name, prerequisites, self.languages[0])
        settings = AgentTaskSettings(languages=self.languages, name=name, agent=agent.get_payload())
        self._set_version(settings, agent)
        if prerequisites.needs_monolingual_text:
            settings["seed"] = self._derive_model_seed(input_keys, name)
        if prerequisites.files or agent.input_tracker:
            settings["files"] = hash_value(self.external_inputs[name])
        if request := prerequisites.embeddings:
            table = EmbeddingTable(
                width=request.width, epochs=request.epochs, max_lines=request.max_lines, seed=settings["seed"]
            )
            embeddings = EmbeddingsSettings(languages=self.languages, embeddings=table)
            label = TaskLabel.create(TaskKind.EMBEDDINGS, name)
            input_keys[Input.EMBEDDINGS] = self.add_task(label, embeddings, input_keys)
        return self.add_task(TaskLabel.create(TaskKind.AGENT, name), settings, input_keys, total=agent.total_steps)

    def add_ensemble(self, agent_keys: Mapping[str, str]) -> str:
        member_keys = {name: agent_keys[name] for name in self.config.list_ensemble_members()}
        return self.add_task(TaskLabel.create(TaskKind.ENSEMBLE), TaskSettings(languages=self.languages), member_keys)

    def add_students(
        self,
        corpus: CorpusSettings,
        corpus_keys: Mapping[str, str],
        agent_keys: Mapping[str, str],
        check_keys: Mapping[str, str],
    ) -> dict[str, str]:
        """Add each round of both directions, and return the last round's keys by target language."""
        student = self.config.student
        prerequisites = student.get_prerequisites()
        source_of = dict(zip(self.languages[::-1], self.languages, strict=True))
        rounds = {target: student.plan_rounds(self.count_lines(target)) for target in source_of}
        input_keys = {target: self._add_prerequisites(STUDENT, prerequisites, target) for target in source_of}
        if prerequisites.needs_best_agent:
            for name in self._list_initial_agents():
                for keys in input_keys.values():
                    keys[Input.AGENT.get_role(name)] = agent_keys[name]
                    keys[Input.CHECK.get_role(name)] = check_keys[name]
        seeds = {target: self._derive_model_seed(input_keys[target], STUDENT, target) for target in source_of}

        def add_round(index: int, target: str) -> str:
            model = rounds[target][index]
            settings = StudentTaskSettings(
                languages=self.languages,
                shard_lines=corpus["shard_lines"],
                target=target,
                student=model.get_payload(),
                seed=seeds[target],
            )
            self._set_version(settings, model)
            if prerequisites.files:
                settings["files"] = hash_value(self.external_inputs[STUDENT])
            is_last = index == len(rounds[target]) - 1
            label = TaskLabel.create(TaskKind.STUDENT, f"{source_of[target]}-{target}", is_first_round=not is_last)
            return self.add_task(label, settings, {**corpus_keys, **input_keys[target]}, total=model.total_steps)

        student_keys = {target: add_round(0, target) for target in source_of}
        if len(rounds[self.languages[0]]) == 1:
            return student_keys
        input_keys = dict.fromkeys(source_of, Input.FIRST_ROUND_STUDENT.assign_roles(student_keys))
        seeds = {target: _derive_seed(seed, "second round") for target, seed in seeds.items()}
        return {target: add_round(1, target) for target in source_of}

    @staticmethod
    def _set_version(settings: TrainingSettings, model: ModelSettings) -> None:
        if model.version != 1:
            settings["version"] = model.version

    def _derive_model_seed(self, input_keys: Mapping[str, str], *names: str) -> int:
        # With the initial model's key, a model that is trained further samples new examples.
        initial_model = [input_keys[Input.INITIAL_MODEL]] if Input.INITIAL_MODEL in input_keys else []
        return _derive_seed(self.config.seed, *names, *initial_model)

    def _list_initial_agents(self) -> list[str]:
        """Leave out the agents that copy another run's model, unless that model is a built-in Transformer."""
        names = [
            name
            for name in self.config.list_initial_agents()
            if name not in self.external_inputs or self.external_inputs[name].get("neural", True)
        ]
        if not names:
            raise UserError('student.init: no agent is a Transformer to start from; use "scratch"')
        return names

    def _add_prerequisites(self, name: str, prerequisites: Prerequisites, target: str) -> dict[str, str]:
        """Return the input keys of the model `name`. `target` selects the direction of its initial model."""
        input_keys = dict(self.mono_keys) if prerequisites.needs_monolingual_text else {}
        if size := prerequisites.vocabulary_size:
            subwords = SubwordsSettings(languages=self.languages, size=size)
            label = TaskLabel.create(TaskKind.SUBWORDS, size)
            input_keys[Input.SUBWORDS] = self.add_task(label, subwords, self.mono_keys)
        if model := prerequisites.pretrained_model:
            pretrained = PretrainedSettings(
                languages=self.languages,
                model=model.location,
                layers=model.layer_count,
                max_length=model.max_length,
                files=hash_value(self.external_inputs[name]),
            )
            label = TaskLabel.create(TaskKind.PRETRAINED, name)
            input_keys[Input.INITIAL_MODEL] = self.add_task(label, pretrained, self.mono_keys)
        if prerequisites.initial_model:
            input_keys[Input.INITIAL_MODEL] = self.external_inputs[name]["models"][target]
        if prerequisites.copied_model:
            input_keys |= Input.MODEL.assign_roles(self.external_inputs[name]["models"])
        if size := prerequisites.lexicon_size:
            lexicon = LexiconSettings(languages=self.languages, size=size, romanise=self.config.lexicon.romanise)
            text_keys = self.get_text_keys(TextCategory.MONO, TextCategory.DICTIONARY)
            input_keys[Input.LEXICON] = self.add_task(TaskLabel.create(TaskKind.LEXICON, size), lexicon, text_keys)
        return input_keys
