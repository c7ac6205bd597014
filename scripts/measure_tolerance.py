"""Measures how far other kernels move a model's outputs, for the tolerances of `--reference`.

    python scripts/measure_tolerance.py OTHER_PYTHON FOLDER...

Each folder is a Hugging Face model. OTHER_PYTHON has another version of torch.
"""

import os
import sys
from contextlib import closing
from unittest import mock

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.records import record_from
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.matching.records import TOLERANCES, call_pairs, output_changes
from checkpoint_doctor.model.handover import Handover
from checkpoint_doctor.model.spec import parse_spec
from checkpoint_doctor.model.worker import Worker

OLD_CPU = {
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
}


def records(folders, python, variables):
    """Yield each model's record in each dtype that this torch can run it in."""
    with mock.patch.dict(os.environ, {"OMP_NUM_THREADS": "1"} | variables):
        worker = Worker(parse_spec(folders[0], python=python))
    with closing(worker):
        for folder in folders:
            with locate(folder) as place, closing(Handover()) as handover:
                values = handover.values({t.key: t for t in open_checkpoint(place).tensors})
                request = {"spec": parse_spec(folder).as_request(), "values": values, "inputs": []}
                request |= {"device": "cpu", "seed": 0, "reads_folder": True}
                for dtype in TOLERANCES:
                    run = worker.ask("forward", dtype=dtype, **request)
                    if "record" in run:
                        yield (folder, dtype), record_from(run["record"])


def main(other_python, *folders):
    first = dict(records(folders, None, {}))
    variants = {
        "2 threads": (None, {"OMP_NUM_THREADS": "2"}),
        "no AVX": (None, OLD_CPU),
        "other torch": (other_python, {}),
    }
    for name, variant in variants.items():
        for (folder, dtype), new in records(folders, *variant):
            old = first[folder, dtype]
            output = max(own.relative_error for own in output_changes(old, new))
            layer = max(call_pairs(old, new), key=lambda pair: pair.output_error)
            print(
                f"{name:12} {dtype:9} output {output:7.1e}  layer {layer.output_error:7.1e}  "
                f"{folder} {layer.after.name}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
