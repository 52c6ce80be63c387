"""The scripts of the GitHub Action in `action.yml`.

The action runs them by their paths, with the runner's own Python. They import only the standard
library, so they can still report a failure when the project's environment is broken.
"""
