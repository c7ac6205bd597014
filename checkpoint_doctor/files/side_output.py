"""A small file that a command writes besides its report, and may write again on every run."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.files import atomic
from checkpoint_doctor.files.locate import PathArgument, path_text
from checkpoint_doctor.files.sink import Sink

_HEAD_BYTES = 64


@dataclass(frozen=True, slots=True)
class SideOutput:
    flag: str
    path: str
    # The working folder may change before it is written.
    absolute: str
    # What the file is called in errors, and how every such file starts.
    kind: str
    opening: bytes

    @classmethod
    def checked(cls, flag: str, path: str, kind: str, opening: bytes) -> "SideOutput":
        """Refuse a bad path before the work. Only a file that starts with `opening` is replaced."""
        absolute = os.path.realpath(path)
        if os.path.isdir(absolute) or not os.access(os.path.dirname(absolute), os.W_OK):
            raise DoctorError(f"{flag} {path} cannot be written. Name a file in a writable folder.")
        output = cls(flag, path, absolute, kind, opening)
        output._refuse_other_kinds()
        return output

    def _refuse_other_kinds(self) -> None:
        if os.path.isfile(self.absolute):
            with open(self.absolute, "rb") as file:
                head = b"".join(file.read(_HEAD_BYTES).split())
            if head and not head.startswith(b"".join(self.opening.split())):
                raise DoctorError(
                    f"{self.flag} {self.path} exists, and is not {self.kind}. Choose another name."
                )

    def write(self, data: bytes) -> None:
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            # A pipe or a device, such as /dev/stdout.
            with open(self.path, "wb") as stream:
                stream.write(data)
            return
        with atomic.staging_path(self.absolute) as staged:
            with Sink(staged) as sink:
                sink.put(0, data)
            # The work since the first look may have saved something under this name.
            self._refuse_other_kinds()
            atomic.publish(staged, self.absolute, replace=True)


def refuse_inputs(flag: str, output: PathArgument | None, inputs: Iterable[str]) -> None:
    """Refuse to replace a file that the command reads, under any of its names."""
    if output is None or not os.path.isfile(path := path_text(output)):
        return
    if any(os.path.samefile(path, file) for file in filter(os.path.isfile, inputs)):
        raise DoctorError(f"{flag} {path} is an input of this command. Choose another name.")
