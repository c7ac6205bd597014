"""What must hold for any input: it ends in a report or a clean refusal."""

from pathlib import Path

import checkpoint_doctor as doctor
from checkpoint_doctor.report import as_json
from checkpoint_doctor.report.text.inspect import render_inspect

# A few changed bytes can describe an expanded tensor that would fill the disk.
_LARGEST_OUTPUT_BYTES = 1 << 20


def exercise(data: bytes, folder: Path) -> None:
    path = folder / "input"
    path.write_bytes(data)
    report = doctor.inspect(path, isolated=True, jobs=1)
    render_inspect(report.files[0], 80).plain().encode()
    as_json.render(report)
    if sum(tensor.size_bytes for tensor in report.files[0].tensors) > _LARGEST_OUTPUT_BYTES:
        return
    for extract in (False, True):
        try:
            doctor.fix(
                path, folder / "output", force=True, salvage=True, extract=extract, isolated=True
            )
        except doctor.DoctorError as error:
            if "a bug in ckpt-doctor" in str(error):
                raise
