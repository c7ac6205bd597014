#!/bin/sh
# Installs ckpt-doctor, cures a failing load, and repairs a broken checkpoint.
set -eu
. "$(dirname "$0")/environment.sh"
install .

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

# Exit status 1 means that there are findings, which is what these files are for.
show ckpt-doctor cure -- python fixtures/predict.py fixtures/broken/stale_kernel.pt || [ $? -eq 1 ]
show python fixtures/predict.py fixtures/broken/stale_kernel.pt --kernel 2

model=fixtures/models.py:Regressor
show ckpt-doctor inspect fixtures/broken/regressor.pt --model $model || [ $? -eq 1 ]
show ckpt-doctor fix --in fixtures/broken/regressor.pt --out fixed.pt --model $model --force
show python -c 'import torch, fixtures.models as m; print(m.Regressor().load_state_dict(torch.load("fixed.pt")))'
