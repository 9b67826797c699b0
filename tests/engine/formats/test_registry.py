"""Finding a stored model's format."""

import pytest

from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.errors import UserError
from engine.formats import MODEL_FORMATS, ModelFormat, get_format_name, load_format


@pytest.mark.parametrize("kind", [*AGENT_KINDS.values(), *STUDENT_KINDS.values()])
def test_every_kind_stores_a_registered_format(kind):
    assert isinstance(load_format(kind.model_format), ModelFormat)


@pytest.mark.parametrize("kind_name", ["nmt", "xlm", "pbsmt", "trained", "fairseq", "command"])
def test_a_result_stored_without_a_format_gets_that_of_its_kind(kind_name):
    assert get_format_name({"kind": kind_name}) == AGENT_KINDS[kind_name].model_format


def test_the_stored_format_takes_precedence_over_the_kind():
    assert get_format_name({"kind": "fairseq", "format": "transformer"}) == "transformer"


def test_a_format_that_is_not_installed_is_a_user_error():
    with pytest.raises(UserError, match=f"'marian' is not installed.*{', '.join(MODEL_FORMATS)}"):
        load_format("marian")
