"""The `InputTracker` of a `command` agent, whose files and variables are partly discovered by running it."""

from dataclasses import dataclass
from typing import cast

from engine.agents.command.checked_translator import CheckedTranslator
from engine.agents.command.fingerprint import CommandInputs, describe_command, is_legacy_description
from engine.agents.command.input_checker import InputChecker
from engine.agents.command.process import CommandTranslator
from engine.agents.command.reuse import list_changed_files, list_relevant_variables, select_generation
from engine.agents.command.spec import CommandAgent
from engine.agents.external_inputs import AgentContext, ResumedAgent
from engine.errors import UserError
from engine.plan.task_settings import ExternalInputs


@dataclass(frozen=True)
class CommandInputTracker:
    settings: CommandAgent
    context: AgentContext

    def _describe_command(self) -> CommandInputs:
        context = self.context
        return describe_command(
            context.name,
            self.settings.command,
            self.settings.depends_on,
            context.languages,
            context.config_directory,
            context.workspace,
        )

    def _select_generation(self, description: CommandInputs) -> ExternalInputs:
        checker = InputChecker(self.context.workspace, self.context.config_directory, description)
        return select_generation(checker, self.context.compute_key)

    def describe_inputs(self) -> ExternalInputs:
        return self._select_generation(self._describe_command())

    def refresh_inputs(self, resumed: ResumedAgent) -> tuple[ExternalInputs, list[str]]:
        context = self.context
        settings = self.settings
        stored_description = cast(CommandInputs, resumed.inputs)
        try:
            self._check_paths_exist(stored_description)
            description = self._describe_command()
        except UserError:
            if resumed.is_pending:
                raise
            return resumed.inputs, []
        checker = InputChecker(context.workspace, context.config_directory, stored_description)
        changed_files = list_changed_files(checker, resumed.artifact)
        variables = []
        if resumed.is_pending:
            variables = list_relevant_variables(checker, resumed.artifact, settings.command, resumed.stored_run)
        changes = [*changed_files, *(f"${variable}" for variable in variables)]
        program = CommandTranslator(
            context.name, settings.command, context.config_directory, settings.timeout_seconds, discards_stderr=True
        )
        # On a cluster, this machine may be unable to run the agent.
        can_verify = resumed.runs_locally and not is_legacy_description(stored_description)
        translator = CheckedTranslator(program, resumed.artifact, checker)
        if changes and not (can_verify and translator.verify_settings_change(changed_files)):
            return self._select_generation(description), changes
        return description if resumed.is_pending else resumed.inputs, []

    def _check_paths_exist(self, description: CommandInputs) -> None:
        for name in ("", *description["files"], *description.get("folders", ())):
            if not (path := self.context.config_directory / name).exists():
                raise UserError(
                    f"agent {self.context.name} needs {path}, which is gone. "
                    "If the configuration's directory was moved, name the new one with --folder"
                )
