"""The builder's copilot, without its page. tests/web has the rest."""

from lab import wait_until

from zicato.builder import copilot
from zicato.builder.editor import DraftEditor
from zicato.contract.settings import load_project
from zicato.tournament.structures import STRUCTURES


def test_the_copilot_goes_on_after_half_a_character(lab, monkeypatch):
    def model(system, user, name):
        said = user.encode().decode()  # as a client that sends it would
        return said.partition("Refused")[2] or r'{"tool": "undo\ud800"}'

    lab.configure(auxiliary_call_llm="models:chat")
    monkeypatch.setattr("zicato._util.importing.load", lambda spec: model)
    monkeypatch.setattr(copilot, "make_importable", lambda project: None)
    chat = copilot.Copilot()
    chat.ask(DraftEditor(load_project(lab.root), STRUCTURES), "Undo that.")
    wait_until(lambda: not chat.is_busy)
    assert 'there is no operation "undo?"' in chat.turns[0].answer
