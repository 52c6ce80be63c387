"""Runs the command line as `python -m zicato`."""

from zicato.cli import main

main()
