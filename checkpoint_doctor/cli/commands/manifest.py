"""`ckpt-doctor manifest`."""

import sys
from typing import Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Argument, Option
from checkpoint_doctor.core.text import count_text, printable


def manifest(
    out: Annotated[
        str, Option(metavar="FILE.json", help="Where to write it; - for standard output.")
    ],
    path: Annotated[
        str | None, Argument(metavar="[PATH]", help="A checkpoint to describe.")
    ] = None,
    model: shared.Model = None,
    model_args: shared.ModelArgs = None,
    model_timeout: shared.ModelTimeout = None,
    python: shared.Python = None,
    trust_remote_code: shared.TrustRemoteCode = False,
    key: shared.Key = None,
    hashes: Annotated[bool, Option(help="Record a hash of each tensor's values.")] = False,
    force: Annotated[bool, Option(help="Replace an --out that is not a manifest.")] = False,
    debug: shared.Debug = False,
) -> int:
    """Describe a model or checkpoint in JSON, to stand in for --model.

    \b
    Examples:
      ckpt-doctor manifest --model net.py:Net --out net.json
      ckpt-doctor manifest model.safetensors --hashes --out weights.json
    """
    from checkpoint_doctor.api.manifest import make_manifest, save_manifest
    from checkpoint_doctor.model.spec import files_named

    text, count, notes = make_manifest(**shared.keywords_for(make_manifest, locals()))
    for note in notes:
        terminal.write(f"note: {printable(note)}\n", sys.stderr)
    if out == "-":
        terminal.write(text)
    else:
        inputs = [*filter(None, [path]), *files_named(model, model_args)]
        save_manifest(text, out, force=force, inputs=inputs)
        terminal.write(f"Wrote {printable(out)}, with {count_text(count, 'tensor')}.\n")
    return 0
