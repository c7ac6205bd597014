"""A small file that a command writes besides its report, and may write again on every run."""

import os
from dataclasses import dataclass

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.files import atomic
from checkpoint_doctor.files.sink import Sink

_HEAD_BYTES = 64


@dataclass(frozen=True, slots=True)
class SideOutput:
    flag: str
    path: str
    # The working folder may change before it is written.
    absolute: str

    @classmethod
    def checked(cls, flag: str, path: str, kind: str, opening: bytes) -> "SideOutput":
        """Refuse a bad path before the work. Only a file that starts with `opening` is replaced."""
        absolute = os.path.realpath(path)
        if os.path.isdir(absolute) or not os.access(os.path.dirname(absolute), os.W_OK):
            raise DoctorError(f"{flag} {path} cannot be written. Name a file in a writable folder.")
        if os.path.isfile(absolute):
            with open(absolute, "rb") as file:
                head = b"".join(file.read(_HEAD_BYTES).split())
            if head and not head.startswith(b"".join(opening.split())):
                raise DoctorError(f"{flag} {path} exists, and is not {kind}. Choose another name.")
        return cls(flag, path, absolute)

    def write(self, data: bytes) -> None:
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            # A pipe or a device, such as /dev/stdout.
            with open(self.path, "wb") as stream:
                stream.write(data)
            return
        with atomic.staging_path(self.absolute) as staged:
            with Sink(staged) as sink:
                sink.put(0, data)
            atomic.publish(staged, self.absolute, replace=True)
