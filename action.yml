name: zicato gate
description: Fail a pull request that makes your LLM agent worse, and say why in one comment.

inputs:
  command:
    description: >-
      How to start pytest, with any options of your own, such as "uv run pytest -n 4".
      It is split into words as a shell would split it, but no shell runs it.
    default: pytest
  base:
    description: The git ref to compare with. In a pull request, HEAD^1 is the target branch.
    default: HEAD^1
  working-directory:
    description: The directory of the project's pyproject.toml.
    default: .
  cache-key:
    description: >-
      What affects the agent but is not in the repository, such as a model named in a variable.
      A verdict is repeated only while this text stays the same.
    default: ""

outputs:
  verdict:
    description: One of better, no_regression_shown, unchanged, worse and undecided.
    value: ${{ steps.gate.outputs.verdict }}

# Inputs reach the scripts only as environment variables, so a shell never reads them as code.
runs:
  using: composite
  steps:
    # A saved cache cannot be changed. So each run saves a new one, and restores the latest.
    - id: restore
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/zicato-cache
        key: zicato:${{ github.job }}-${{ strategy.job-index }}:${{ inputs.working-directory }}:${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: "zicato:${{ github.job }}-${{ strategy.job-index }}:${{ inputs.working-directory }}:"

    - id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_CACHE_KEY: ${{ inputs.cache-key }}
      run: python3 -I "$GITHUB_ACTION_PATH/zicato/_github/gate.py" "$RUNNER_TEMP/zicato-cache"

    - if: always() && steps.gate.outputs.is-new == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/zicato-cache
        key: ${{ steps.restore.outputs.cache-primary-key }}

    # Only this step is given the token, so it is not in the environment of the agent under test.
    - if: always() && github.event.pull_request.number
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        SUMMARY_FILE: ${{ steps.gate.outputs.summary-file }}
      run: python3 -I "$GITHUB_ACTION_PATH/zicato/_github/comment.py"
