"""A problem with a draft's proposer is attributed neither to a file nor to the command line."""

import pytest

from zicato.builder.editor import DraftEditor
from zicato.builder.operations import call
from zicato.contract.settings import load_project
from zicato.tournament.structures import STRUCTURES


@pytest.mark.parametrize("proposer", ["nowhere", "llm", "command:", "nowhere:propose", "a\0b"])
def test_an_error_names_only_the_setting(lab, proposer):
    editor = DraftEditor(load_project(lab.root), STRUCTURES)
    (error,) = call(editor, "set_proposer", {"proposer": proposer})["errors"]
    assert error.startswith("proposer: ")
