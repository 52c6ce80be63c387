"""Keeps the former name of `DraftEditor` importable."""

from zicato.builder.editor import DraftEditor

Session = DraftEditor
