"""One file per command. Each imports its work only when it runs."""

from checkpoint_doctor.cli.commands import (
    check,
    cure,
    diff,
    drill,
    explain,
    fix,
    inspect,
    manifest,
    run,
    timeline,
)
from checkpoint_doctor.cli.parameters import Command

COMMANDS: dict[str, Command] = {
    "cure": cure.cure,
    "inspect": inspect.inspect,
    "fix": fix.fix,
    "check": check.check,
    "run": run.run,
    "drill": drill.drill,
    "diff": diff.diff,
    "timeline": timeline.timeline,
    "manifest": manifest.manifest,
    "explain": explain.explain,
}
