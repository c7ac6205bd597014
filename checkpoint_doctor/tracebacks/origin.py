"""Finds the user's own line and the checkpoint's path in a traceback."""

import re

from checkpoint_doctor.tracebacks.answer import ErrorSite

_FRAME = re.compile(
    r'File "([^"\n]{1,400})", line (\d{1,7})(?:, in \S{1,99})?(?:\n {4}(.{1,300}))?'
)
_LIBRARY = re.compile(r"(?:site|dist)-packages|[/\\][Ll]ib[/\\]|[/\\]torch[/\\]|^<")
_SUFFIX = r"\.(?:pt|pth|pth\.tar|ckpt|bin|safetensors|gguf|pkl|zip|dat)"
_QUOTED = re.compile(rf"""(["'])([^"'\n{{}}%*]{{1,300}}{_SUFFIX})\1""")
_FOLDER = re.compile(r"(?:model checkpoint at|LOAD REPORT from:) (\S{1,300})")
_IN_FOLDER = re.compile(r"""\(["']([^"'{]{1,300})["'], *weight_name=["']([^"'{]{1,300})["']""")
_SAVES = re.compile(r"\bsave")
# Part of a path that the code puts together.
_JOINED = re.compile(r"join\(|[+/] *f?[\"']\S+[\"']|hf_hub_download")


def origin_of(failure: str) -> ErrorSite:
    frames = [frame for frame in _FRAME.findall(failure) if not _LIBRARY.search(frame[0])]
    lines = [code for _, _, code in frames if not (_SAVES.search(code) or _JOINED.search(code))]
    paths = {found[2] for line in lines for found in _QUOTED.finditer(line)}
    # diffusers takes a folder and, apart from it, the file's name.
    if any("weight_name" in line for line in lines):
        paths = {f"{m[1].rstrip('/')}/{m[2]}" for line in lines for m in _IN_FOLDER.finditer(line)}
    paths = paths or set(_FOLDER.findall(failure))
    checkpoint = paths.pop() if len(paths) == 1 else ""
    if not frames:
        return ErrorSite(checkpoint)
    path, line, code = frames[-1]
    program = frames[0][0] if frames[0][0].endswith(".py") and "ipykernel" not in path else ""
    return ErrorSite(checkpoint, program, f"{path}:{line}", code.strip())
