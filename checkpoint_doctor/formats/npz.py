"""NumPy's .npz files: a zip of arrays."""

from zlib_ng.zlib_ng import crc32, crc32_combine

from checkpoint_doctor.core.defects import SALVAGE_THE_REST, Fault, Remedy
from checkpoint_doctor.core.index import Checkpoint, keys_using
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.core.text import is_unicode, shorten
from checkpoint_doctor.files.place import escapes_folder
from checkpoint_doctor.files.reader import SourceStream
from checkpoint_doctor.formats import npy
from checkpoint_doctor.formats.bounds import report_escaping_entries
from checkpoint_doctor.formats.interface import Blueprint, Candidate, Format
from checkpoint_doctor.formats.zips.write import zip_blueprint

_SUFFIX = ".npy"


def read(candidate: Candidate) -> Listing | None:
    archive = candidate.archive
    if archive is None:
        return None
    arrays = {
        name: record
        for name, record in archive.records.items()
        if name.endswith(_SUFFIX) or ("." not in name and record.data.read(0, 6) == npy.MAGIC)
    }
    cut = archive.cut_record or ""
    if 2 * len(arrays) <= len(archive.records) and not cut.endswith(_SUFFIX):
        return None
    listing = Listing(NPZ.name)
    for name, record in arrays.items():
        tensor = npy.read_array(listing, name.removesuffix(_SUFFIX), record.data)
        storage = next(tensor.storages())
        if record.crc is not None and isinstance(tensor.handle, npy.Header):
            # The record's checksum covers the header too; this takes the header's share out.
            storage.crc = record.crc ^ crc32_combine(crc32(tensor.handle), 0, storage.size_bytes)
    listing.neighbours = tuple(name for name in archive.records if name not in arrays)
    lost = keys_using(listing.tensors, {s for s in listing.storages if not s.complete})
    if archive.lost_directory or lost:
        template = (
            "The archive is cut short or damaged, so numpy.load fails. Any array after the break "
            "is lost, even its name."
        )
        keys = (*lost, cut.removesuffix(_SUFFIX)) if cut else lost
        listing.report(Fault.TRUNCATED, template, SALVAGE_THE_REST, keys, Remedy.SALVAGE)
    if outside := [name for name in arrays if escapes_folder(name)]:
        keys = tuple(name.removesuffix(_SUFFIX) for name in outside)
        report_escaping_entries(listing, outside, Remedy.SALVAGE, keys)
    if not listing.defects and (error := _ask_zipfile(candidate.source)):
        template = "numpy.load refuses the archive: {error}."
        hint = "`fix` writes the archive again."
        listing.report(Fault.MALFORMED, template, hint, remedy=Remedy.REWRITE, error=error)
    return listing


def _ask_zipfile(source: ByteSource) -> str | None:
    """NumPy reads through `zipfile`, which minds fields that torch's reader, and ours, skip."""
    import zipfile

    try:
        with zipfile.ZipFile(SourceStream(source)) as archive:
            for entry in archive.infolist():
                archive.open(entry).close()
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError, ValueError) as error:
        return shorten(str(error), 200)
    return None


def write(checkpoint: Checkpoint) -> Blueprint:
    tensors = {tensor.name + _SUFFIX: tensor for tensor in checkpoint.tensors}
    return zip_blueprint(
        {name: next(tensor.storages()) for name, tensor in tensors.items()},
        {name: npy.header_for(tensor) for name, tensor in tensors.items()},
    )


NPZ = Format(
    name="npz",
    to="npz",
    suffixes=(".npz",),
    may_be_named_as=("npy",),
    loader="numpy.load",
    read=read,
    write=write,
    holds=npy.holds,
    holds_name=lambda name: is_unicode(name) and not escapes_folder(name + _SUFFIX),
    has_checksums=True,
    gives="arrays",
    unsafe_load=npy.NPY.unsafe_load,
)
