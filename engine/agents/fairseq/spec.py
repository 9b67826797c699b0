"""The settings of the `fairseq` agent."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from engine.config.model_settings import AgentSettings, Prerequisites, Traits
from engine.formats import FAIRSEQ_FORMAT

OneOrTwoFiles = str | tuple[str, str] | None


def expand_file_pair(files: OneOrTwoFiles) -> tuple[str, ...]:
    """Return one file for each language, or none."""
    if files is None:
        return ()
    return (files, files) if isinstance(files, str) else files


class FairseqAgent(AgentSettings):
    kind: Literal["fairseq"] = "fairseq"
    """A pair of existing fairseq checkpoints."""
    checkpoints: tuple[str, str]
    """The checkpoint from the first language into the second, and the reverse one."""
    dictionaries: tuple[str, str]
    """The dict.*.txt of the first language and of the second."""
    reverse_dictionaries: tuple[str, str] | None = None
    """The same for the second checkpoint, if its dictionaries differ."""
    sentencepiece: OneOrTwoFiles = None
    """The SentencePiece model that segmented its text, or one for each language."""
    bpe_codes: OneOrTwoFiles = None
    """The subword-nmt or fastBPE codes that segmented its text, or one file for each language."""
    subwords: str | None = None
    """The subwords.model of the exported corpus that it was trained on. With none of these three, tokens are words."""
    max_length: Annotated[int, Field(ge=8, le=500, strict=True)] = 200
    """In subword tokens. Longer lines are split when translated."""

    trainer: ClassVar[str] = "engine.agents.fairseq.conversion:convert_agent"
    model_format: ClassVar[str] = FAIRSEQ_FORMAT
    traits: ClassVar[Traits] = Traits(uses_gpu=True, must_pass_check=False)
    path_settings: ClassVar[frozenset[str]] = frozenset({"checkpoints"})

    @model_validator(mode="after")
    def _check_single_tokenizer(self) -> Self:
        if [self.sentencepiece, self.bpe_codes, self.subwords].count(None) < 2:
            raise ValueError("give only one of sentencepiece, bpe_codes and subwords")
        return self

    def get_prerequisites(self) -> Prerequisites:
        file_settings = (
            self.checkpoints,
            self.dictionaries,
            self.reverse_dictionaries,
            self.sentencepiece,
            self.bpe_codes,
            self.subwords,
        )
        files = dict.fromkeys(file for setting in file_settings for file in expand_file_pair(setting))
        return Prerequisites(needs_monolingual_text=False, files=tuple(files))
