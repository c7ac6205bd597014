#!/bin/sh
# On a machine with a GPU: run the tests of the CUDA path, then its benchmark.
# Arguments go to the benchmark. Uses the Python on PATH, which must have ckpt-doctor[test].
set -eu
cd "$(dirname "$0")/.."
python3 -c 'import sys, torch
if not torch.cuda.is_available():
    sys.exit("This torch sees no GPU, so nothing was run.")
print(torch.cuda.get_device_name(), "with torch", torch.__version__)'
python3 -m pytest -q -k cuda $(grep -rlE 'every_engine|needs_cuda|cuda.is_available' tests --include='test_*.py')
python3 benchmarks/run.py gpu "$@"
