"""Where the output goes, and all the reasons why it may not go there."""

import os
import shutil
from dataclasses import dataclass

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import size_text
from checkpoint_doctor.files.credentials import label_for
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.files.place import Place, is_url, is_web


@dataclass(frozen=True, slots=True, kw_only=True)
class Destination:
    path: str
    in_place: bool = False
    force: bool = False
    backup: bool = False

    @property
    def label(self) -> str:
        return label_for(self.path)

    @property
    def remote(self) -> bool:
        return is_url(self.path)

    def names(self, place: Place) -> bool:
        if self.remote or is_url(place.address):
            return self.label.rstrip("/") == place.label.rstrip("/")
        return os.path.exists(self.path) and os.path.samefile(self.path, place.address)

    def check(self, source: str) -> None:
        """Refuse early, before any byte of the input is read."""
        if self.remote:
            self._check_remote()
        elif not self.in_place:
            self._check_local(source)

    def _check_remote(self) -> None:
        if self.in_place or is_web(self.path):
            raise DoctorError(
                f"{self.label} cannot be written in place or over HTTP. Name another --out."
            )
        if not self.force and locate(self.path).exists():
            raise DoctorError(f"{self.label} exists already. Use --force to replace it.")

    def _check_local(self, source: str) -> None:
        exists = os.path.exists(self.path)
        if exists and not is_url(source) and os.path.samefile(source, self.path):
            raise DoctorError(
                f"--in and --out are the same file ({self.path}). Use --in-place for that."
            )
        is_empty_folder = os.path.isdir(self.path) and not os.listdir(self.path)
        if os.path.lexists(self.path) and not self.force and not is_empty_folder:
            raise DoctorError(
                f"{self.path} exists already. Use --force to replace it, or name another --out."
            )
        if exists and not os.path.isfile(self.path) and not os.path.isdir(self.path):
            raise DoctorError(f"{self.path} is a device or a pipe. Name a file, or use --dry-run.")
        parent = os.path.dirname(os.path.abspath(self.path))
        if not os.path.isdir(parent):
            raise DoctorError(f"{self.path}: its folder does not exist. Create it first.")

    def check_file(self, source: Place) -> None:
        """Refuse once the input is open, and the output is known to be one file."""
        if self.path.endswith("/") or locate(self.path).is_folder():
            raise DoctorError(
                f"{self.label} is a folder, and the output is one file. Name the file with --out."
            )
        if not self.in_place and source.has_opened(self.path):
            raise DoctorError(f"{self.path} is a part of the input. Name another --out.")

    def check_apart(self, folder: Place) -> None:
        """Refuse to write into, or over, a second input."""
        is_local = not (self.remote or is_url(folder.address))
        if self.names(folder) or (
            is_local and (_contains(self.path, folder.address) or folder.has_opened(self.path))
        ):
            raise DoctorError(
                f"Writing to {self.label} would replace the input. Name another --out."
            )

    def check_folder(self, source_folder: str | None) -> None:
        if self.remote:
            return
        if os.path.lexists(self.path) and (
            os.path.islink(os.path.normpath(self.path)) or not os.path.isdir(self.path)
        ):
            raise DoctorError(
                f"{self.path} is a file or a link, and the output is a folder. Name another --out."
            )
        if _contains(self.path, os.getcwd()):
            raise DoctorError(
                f"{self.path} would be replaced as a whole, so run this from outside it."
            )
        nested = source_folder and (
            _contains(source_folder, self.path) or _contains(self.path, source_folder)
        )
        if nested and not self.in_place:
            raise DoctorError(
                f"{self.path} and the input folder lie inside one another. Name another --out."
            )


def _contains(folder: str, path: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(
        os.path.join(os.path.realpath(folder), "")
    )


def check_size(label: str, size_bytes: int, input_bytes: int) -> None:
    if size_bytes > (limit := limits.output_bytes(input_bytes)):
        raise DoctorError(
            f"{label} would grow to {size_text(size_bytes)}, past the limit of {size_text(limit)}. "
            "Nothing was written. Leave the expanded tensors as they are with --ignore expanded, "
            "or out with --drop."
        )


def check_space(folder: str, size_bytes: int) -> None:
    free_bytes = shutil.disk_usage(folder).free
    if size_bytes > free_bytes:
        raise DoctorError(
            f"The output needs {size_text(size_bytes)}, and {folder} has {size_text(free_bytes)} "
            "free. Nothing was written. Free some space, or name an --out on another disk."
        )
