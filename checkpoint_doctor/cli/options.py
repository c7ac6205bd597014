"""Options that several commands share."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from inspect import signature
from typing import Annotated, Any

from checkpoint_doctor.cli.parameters import Argument, Option


class TextOrJson(StrEnum):
    TEXT = "text"
    JSON = "json"
    BRIEF = "brief"


class TextJsonOrHtml(StrEnum):
    TEXT = "text"
    JSON = "json"
    BRIEF = "brief"
    HTML = "html"


Model = Annotated[
    str | None,
    Option(
        metavar="SPEC",
        help="file.py[:attr], a notebook, pkg.mod:attr, a Hugging Face folder or id, or a "
        "manifest. The first three run your code.",
    ),
]
ModelArgs = Annotated[
    str | None,
    Option(
        metavar="JSON",
        help="Keyword arguments for the class or factory; or @FILE, in JSON, YAML or TOML.",
    ),
]
ModelTimeout = Annotated[
    float | None, Option(metavar="SECONDS", help="Give up on a model that hangs. Default: 600.")
]
Python = Annotated[
    str | None,
    Option(metavar="PATH", help="The interpreter or environment that builds the model."),
]
Inputs = Annotated[
    list[str] | None,
    Option(
        metavar="SPEC",
        help="Run the model on float32[1,3,224,224], 'int64[2,7]<50', a file of tensors or "
        "file.py:function. NAME=SPEC is for a keyword. Repeatable.",
    ),
]
TrustRemoteCode = Annotated[
    bool,
    Option(help="Let a Hugging Face model run the code in its repository."),
]
Key = Annotated[str | None, Option(metavar="PATH", help="Where the weights sit in a nested file.")]
Only = Annotated[
    list[str] | None, Option(metavar="GLOB", help="Look at these keys alone. Repeatable.")
]
Exclude = Annotated[list[str] | None, Option(metavar="GLOB", help="Skip these paths. Repeatable.")]
Resume = Annotated[bool, Option(help="Judge it as a point to resume training from.")]
Patch = Annotated[
    str | None,
    Option(metavar="FILE", help="Write the changes to your source as a diff for `git apply`."),
]
Fast = Annotated[bool, Option(help="Read the structure only, no values.")]
Everything = Annotated[bool, Option(flag="--all", help="Show every row, without folding.")]
OutputFormat = Annotated[
    TextOrJson, Option(flag="--format", metavar="NAME", help="text, json or brief.")
]
PageFormat = Annotated[
    TextJsonOrHtml, Option(flag="--format", metavar="NAME", help="text, json, brief or html.")
]
Select = Annotated[
    list[str] | None, Option(metavar="RULE", help="Use only these rules. Repeatable.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="RULE", help="Leave out these rules. Repeatable.")
]
FailOn = Annotated[
    str | None,
    Option(
        metavar="LEVEL",
        help="Exit 1 from this severity on: info, warning (the default), error or never.",
    ),
]
Config = Annotated[
    str | None, Option(metavar="FILE", help="Use this configuration, and the models it names.")
]
Isolated = Annotated[bool, Option(help="Use no configuration file.")]
Jobs = Annotated[
    int | None, Option(minimum=1, metavar="N", help="Threads. Default: the cores, up to 4.")
]
Debug = Annotated[bool, Option(help="Show the traceback of a failure.")]
Program = Annotated[
    list[str],
    Argument(metavar="-- COMMAND...", help="The program, with its arguments.", takes_the_rest=True),
]
Report = Annotated[str | None, Option(metavar="FILE", help="Write the report as JSON.")]
Network = Annotated[bool, Option(help="Let the program reach the network.")]
NoSandbox = Annotated[
    bool, Option(help="Where the system offers no sandbox, go on in a plain copy of this folder.")
]


def keywords_for(function: Callable[..., object], given: Mapping[str, Any]) -> dict[str, Any]:
    """From a command's `locals()`, take the arguments for the Python function behind it."""
    names = signature(function).parameters
    return {name: value for name, value in given.items() if name in names and value is not None}
