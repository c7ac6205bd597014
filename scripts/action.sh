#!/usr/bin/env bash
# The body of action.yml: a slim install into an environment of its own, then the gate.
set -euo pipefail

environment="$RUNNER_TEMP/ckpt-doctor"
# Without -I, a venv.py or pip.py in the repository that is checked would run.
"$PYTHON" -I -m venv "$environment"
# Not put on PATH, where the colon of a Windows drive would split it.
programs="$environment/bin"
[ -d "$programs" ] || programs="$environment/Scripts"
install=("$programs/python" -I -m pip install --quiet --disable-pip-version-check)
"${install[@]}" --requirement "$GITHUB_ACTION_PATH/requirements-slim.txt" >&2
"${install[@]}" --no-deps "$GITHUB_ACTION_PATH" >&2

words=(check --format "$FORMAT")
[ -z "$MODEL" ] || words+=(--model "$MODEL")
[ -z "$MODEL_PYTHON" ] || words+=(--python "$MODEL_PYTHON")
[ -z "$REFERENCE" ] || words+=(--reference "$REFERENCE")
[ -z "$METRIC" ] || words+=(--metric "$METRIC")
[ -z "$AT_LEAST" ] || words+=(--at-least "$AT_LEAST")
[ -z "$AT_MOST" ] || words+=(--at-most "$AT_MOST")
while IFS= read -r input; do
    input="${input%$'\r'}"
    [ -z "$input" ] || words+=(--input "$input")
done <<<"$MODEL_INPUTS"
[ "$TRUST_CONFIG" != true ] || words+=(--trust-config)
[ -z "$FAIL_ON" ] || words+=(--fail-on "$FAIL_ON")
words+=(--)
while IFS= read -r path; do
    path="${path%$'\r'}"
    [ -z "$path" ] || words+=("$path")
done <<<"$PATHS"

[ -z "$OUTPUT" ] || exec >"$OUTPUT"
"$programs/ckpt-doctor" "${words[@]}"
