name: ckpt-doctor
description: Check PyTorch checkpoints and other weight files, without installing torch.
branding:
  icon: activity
  color: green

inputs:
  paths:
    description: Files, folders or globs, one on each line.
    default: "."
  model:
    description: What the weights must fit. A manifest, made by `ckpt-doctor manifest`, needs no torch.
    default: ""
  python:
    description: "The environment that builds the model, with torch in it. Default: python3 on the PATH."
    default: ""
  input:
    description: "What to run the model on, one on each line."
    default: ""
  reference:
    description: "A file of recorded outputs, which the model must still give."
    default: ""
  metric:
    description: "file.py:function, which gets the loaded model and returns a number."
    default: ""
  at-least:
    description: "The lowest value of the metric that passes."
    default: ""
  at-most:
    description: "The highest value of the metric that passes."
    default: ""
  trust-config:
    description: "true lets the repository's configuration run the code that it names."
    default: "false"
  fail-on:
    description: "info, warning, error or never. Default: the configuration's, else warning."
    default: ""
  format:
    description: github, text, json, sarif, junit or markdown.
    default: github
  output:
    description: A file for the report, in place of the log.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false

    # Inputs travel as variables, so that none of them is ever read as shell code.
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PATHS: ${{ inputs.paths }}
        MODEL: ${{ inputs.model }}
        MODEL_PYTHON: ${{ inputs.python }}
        MODEL_INPUTS: ${{ inputs.input }}
        REFERENCE: ${{ inputs.reference }}
        METRIC: ${{ inputs.metric }}
        AT_LEAST: ${{ inputs.at-least }}
        AT_MOST: ${{ inputs.at-most }}
        TRUST_CONFIG: ${{ inputs.trust-config }}
        FAIL_ON: ${{ inputs.fail-on }}
        FORMAT: ${{ inputs.format }}
        OUTPUT: ${{ inputs.output }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
