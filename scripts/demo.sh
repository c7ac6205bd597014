#!/bin/sh
# Installs ckpt-doctor, explains a broken checkpoint, repairs it, and has torch load the result.
set -eu
. "$(dirname "$0")/environment.sh"
install .

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

model=fixtures/models.py:Regressor
# Exit status 1 means that there are findings, which is what this file is for.
show ckpt-doctor inspect fixtures/broken/regressor.pt --model $model || [ $? -eq 1 ]
show ckpt-doctor fix --in fixtures/broken/regressor.pt --out fixed.pt --model $model --force
show python -c 'import torch, fixtures.models as m; print(m.Regressor().load_state_dict(torch.load("fixed.pt")))'
