"""One finding as one line of plain text, for the formats that machines pass on to people."""

import os

from checkpoint_doctor.core.findings import Finding
from checkpoint_doctor.core.text import printable
from checkpoint_doctor.files.place import is_url
from checkpoint_doctor.report.text.findings import keys_text


def sentence(finding: Finding) -> str:
    keys = f" Keys: {keys_text(finding.keys)}." if any(finding.keys) else ""
    return printable(f"{finding.message}{keys} {finding.hint}".strip())


def repository_path(path: str) -> str:
    """CI systems want paths relative to the checkout, with forward slashes."""
    if (workspace := os.environ.get("GITHUB_WORKSPACE")) and not is_url(path):
        checkout = os.path.join(os.path.realpath(workspace), "")
        folder, name = os.path.split(os.path.abspath(path))
        if (whole := os.path.join(os.path.realpath(folder), name)).startswith(checkout):
            return whole.removeprefix(checkout).replace(os.sep, "/")
    return path.removeprefix(os.path.join(os.getcwd(), "")).replace(os.sep, "/").removeprefix("./")
