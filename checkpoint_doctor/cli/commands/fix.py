"""`ckpt-doctor fix`."""

from typing import Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Option


def fix(
    path: Annotated[str, Option(flag="--in", metavar="PATH", help="The checkpoint to repair.")],
    out: Annotated[str | None, Option(metavar="PATH", help="Where to write the result.")] = None,
    in_place: Annotated[bool, Option(help="Replace the input, all or nothing.")] = False,
    dry_run: Annotated[bool, Option(help="Show the plan, and write nothing.")] = False,
    backup: Annotated[bool, Option(help="With --in-place, keep the input as PATH.bak.")] = False,
    force: Annotated[bool, Option(help="Replace an existing --out or --save-recipe.")] = False,
    model: shared.Model = None,
    model_args: shared.ModelArgs = None,
    model_timeout: shared.ModelTimeout = None,
    python: shared.Python = None,
    from_model: Annotated[
        str | None,
        Option(metavar="SPEC", help="The model that the file fits. Port its weights to --model."),
    ] = None,
    from_model_args: Annotated[
        str | None, Option(metavar="JSON", help="As --model-args, for --from-model.")
    ] = None,
    input: shared.Inputs = None,
    trust_remote_code: shared.TrustRemoteCode = False,
    key: shared.Key = None,
    unsafe: Annotated[bool, Option(help="Also make repairs that guess or lose something.")] = False,
    salvage: Annotated[bool, Option(help="From a damaged file, write what is intact.")] = False,
    plain: Annotated[
        bool, Option(help="Turn harmless objects into plain data, for a default torch.load.")
    ] = False,
    extract: Annotated[
        bool, Option(help="Write the weights alone, as a plain state dict.")
    ] = False,
    to: Annotated[
        str | None,
        Option(
            metavar="FORMAT",
            help="torch, safetensors, npz, libtorch or torchsharp. Default: what the suffix of "
            "--out names, else the input's.",
        ),
    ] = None,
    dtype: Annotated[str | None, Option(metavar="DTYPE", help="Cast floating tensors.")] = None,
    rename: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Rename a key, a module or a glob. Repeatable."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Leave out these keys. Repeatable.")
    ] = None,
    map_location: Annotated[
        str | None, Option(metavar="DEVICE", help="The device tag to write. Default: keep.")
    ] = None,
    max_shard_size: Annotated[
        str | None, Option(metavar="SIZE", help="Write a folder of shards, such as 5GB each.")
    ] = None,
    base: Annotated[
        str | None,
        Option(metavar="PATH", help="Merge the LoRA adapter given by --in into these weights."),
    ] = None,
    recipe: Annotated[
        str | None, Option(metavar="FILE", help="Apply a saved recipe. It needs no model.")
    ] = None,
    save_recipe: Annotated[
        str | None, Option(metavar="FILE", help="Write the plan's steps as TOML, for --recipe.")
    ] = None,
    device: Annotated[
        str,
        Option(
            metavar="DEVICE", help="Where tensor work and models run: cpu, cuda, cuda:N or mps."
        ),
    ] = "cpu",
    everything: shared.Everything = False,
    output_format: shared.OutputFormat = shared.TextOrJson.TEXT,
    select: shared.Select = None,
    ignore: shared.Ignore = None,
    fail_on: shared.FailOn = None,
    config: shared.Config = None,
    isolated: shared.Isolated = False,
    jobs: shared.Jobs = None,
    debug: shared.Debug = False,
) -> int:
    """Repair or convert a checkpoint, and prove the result.

    \b
    Examples:
      ckpt-doctor fix --in last.pt --out fixed.pt --model net.py:Net
      ckpt-doctor fix --in last.ckpt --out model.safetensors --extract
      ckpt-doctor fix --in half.pt --out saved.pt --salvage
    """
    from checkpoint_doctor.api.fix import fix as run

    report = run(**shared.keywords_for(run, locals()), progress=terminal.progress_bar)
    if output_format in ("json", "brief"):
        from checkpoint_doctor.report.as_json import render

        terminal.write(render(report, brief=output_format == "brief"))
    else:
        from checkpoint_doctor.report.text.fix import render_fix

        terminal.show(render_fix(report.files[0], terminal.width(), dry_run, everything))
    return report.exit_status
