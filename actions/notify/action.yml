name: Send a night's verdicts
description: Send the verdicts in a folder by mail, to chat or to a webhook. Call it under `always()`.

inputs:
  results:
    description: The folder that holds the verdicts, at any depth.
    default: collective-ci-results
  suites:
    description: "The suites to expect. Default: those of the night's plan, else those of the config."
  config:
    description: "The config file. Default: `collective-ci.yml`."
  notify-urls:
    description: More addresses to notify, in apprise's spelling, one a line. Pass a secret.
  notify-when:
    description: "When those addresses are told: `always`, `change` or `failure`."
    default: always
  history:
    description: A history folder, to tell whether anything has changed.
  env:
    description: "Variables for hooks, tests and `${VAR}` in the config: `NAME=value` lines, or several on one line with shell quoting."
  secret-env:
    description: More `NAME=value` lines, with the values masked in logs and results.

runs:
  using: composite
  steps:
    - name: Look for Python
      id: find
      if: always()
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/../../scripts/bootstrap.sh" --find-python
    - name: Set up a Python for the tool alone
      id: python
      if: always() && steps.find.outputs.found == 'false'
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.12"
        update-environment: false
    - name: Notify
      if: always()
      shell: bash
      env:
        COLLECTIVE_CI_SETUP_PYTHON: ${{ steps.python.outputs.python-path }}
        COLLECTIVE_CI_EXTRA_ENV: ${{ inputs.env }}
        COLLECTIVE_CI_SECRET_ENV: ${{ inputs.secret-env }}
        COLLECTIVE_CI_NOTIFY: ${{ inputs.notify-urls || env.COLLECTIVE_CI_NOTIFY }}
        COLLECTIVE_CI_OPTION_WHEN: ${{ inputs.notify-when }}
        COLLECTIVE_CI_EACH_SUITE: ${{ inputs.suites }}
        COLLECTIVE_CI_OPTION_CONFIG: ${{ inputs.config }}
        COLLECTIVE_CI_OPTION_HISTORY: ${{ inputs.history }}
        COLLECTIVE_CI_OPTION_RUN_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        RESULTS: ${{ inputs.results }}
      run: exec bash "$GITHUB_ACTION_PATH/../../scripts/bootstrap.sh" notify "$RESULTS"
