"""Mix-ups, cuts and flipped bits."""

import bz2
import gzip
import lzma
import os
import pickle
import random
import shutil
import zipfile

import numpy as np
import pytest
import torch

import checkpoint_doctor as doctor
from tests.support import files
from tests.support.files import flip_bit, offset_of, read, records_of, save, weights, write
from tests.support.judge import assert_same, assert_same_tensors, finding, notes, problems

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 123456\n"
POINTER_FACTS = {"content": "a Git LFS pointer", "size_bytes": 123456}


@pytest.mark.parametrize(
    ("content", "measured"),
    [
        (LFS_POINTER, POINTER_FACTS),
        (b"\xef\xbb\xbf" + LFS_POINTER.replace("\n", "\r\n").encode(), POINTER_FACTS),
        (LFS_POINTER.encode("utf-16"), POINTER_FACTS),
        ("\n<!DOCTYPE html><title>Sign in</title>", {"content": "a web page (HTML)"}),
        ('{"error": "{0} {x}"}', {"content": "JSON", "opening": '{"error": "{0} {x}"}'}),
        ("", {"content": "empty"}),
        (bytes(5000), {"content": "all zero bytes at its start"}),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), {"content": "an HDF5 file, as Keras writes"}),
        (b"\x08\x08\x12\x07pytorch", {"content": "an ONNX model"}),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), {"wrapper": "gzip"}),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_checkpoint_is_named(content, measured):
    report = doctor.fix(write("model.pt", content), "out.pt")
    assert finding(report, "not-a-checkpoint").facts.as_data()["measured"] == measured
    assert os.listdir() == ["model.pt"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: write("wrapped", gzip.compress(read("a/in.pt"))),
        lambda: write("wrapped", bz2.compress(read("a/in.pt"))),
        lambda: write("wrapped", lzma.compress(read("a/in.pt"))),
        *(
            lambda k=kind: shutil.make_archive("wrapped", k, "a")
            for kind in ("zip", "tar", "gztar")
        ),
    ],
)
def test_an_archive_around_one_checkpoint_is_unwrapped(wrap):
    state = weights()
    save(state, "a/in.pt")
    write("a/README.md", "hello")
    path = wrap()
    assert set(problems(doctor.inspect(path))) == {"not-a-checkpoint"}
    assert doctor.fix(path, "out.pt").ok
    assert_same(state, torch.load("out.pt"))


def test_an_archive_of_two_checkpoints_is_not_guessed_at_and_neighbours_are_not_destroyed():
    save(weights(), "a/one.pt")
    write("a/README.md", "hello")
    with pytest.raises(doctor.DoctorError, match=r"README\.md, which --in-place would destroy"):
        doctor.fix(shutil.make_archive("one", "zip", "a"), in_place=True)
    save(weights(), "a/two.pt")
    with pytest.raises(doctor.DoctorError, match="several checkpoints"):
        doctor.fix(shutil.make_archive("both", "zip", "a"), "out.pt")
    assert not os.path.exists("out.pt")


def _unzipped():
    shutil.unpack_archive("in.pt", "folder", "zip")
    return "folder"


def _without_top_folder():
    return files.write_zip("x.pt", {name[3:]: data for name, data in records_of("in.pt").items()})


@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (_unzipped, "archive-layout"),
        (_without_top_folder, "archive-layout"),
        (lambda: files.write_zip("x.pt", records_of("in.pt")), "archive-layout"),
        (
            lambda: files.write_zip("x.pt", records_of("in.pt"), zipfile.ZIP_DEFLATED),
            "archive-layout",
        ),
        (lambda: write("x.pt", read("in.pt").partition(b"PK\1\2")[0]), "truncated"),
    ],
)
def test_an_archive_is_rebuilt_in_torchs_layout(spoil, rule):
    state = weights() | {"t": torch.randn(400, 300).t()}
    save(state)
    path = spoil()
    assert {found.rule for found in doctor.inspect(path).findings} == {rule, "non-contiguous"}
    assert not doctor.fix(path, "out.pt").findings
    with torch.utils.serialization.config.patch("load.calculate_storage_offsets", True):
        assert_same(state, torch.load("out.pt", mmap=True))


CONTAINERS = {
    "zip": save,
    "legacy": lambda state: save(state, legacy=True),
    "safetensors": lambda state: save(state, "in.safetensors"),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_cut_file_says_what_is_missing_and_salvage_keeps_the_rest(container):
    state = weights()
    path = CONTAINERS[container](state)
    first, second, third = sorted(state, key=lambda key: offset_of(path, state[key]))
    whole, cut, out = read(path), offset_of(path, state[second]) + 9, f"out{path[2:]}"
    write(path, whole[:cut])

    found = finding(doctor.fix(path, out), "truncated")
    assert set(found.keys) == {second, third}
    assert found.facts.measured == {"missing_bytes": len(whole) - cut, "lost": 2, "tensors": 3}
    assert not os.path.exists(out)

    report = doctor.fix(path, out, salvage=True)
    assert not report.ok
    assert ("no checksums" in notes(report)) == (container != "zip")
    assert_same_tensors({first: state[first]}, torch.load(out))


def test_a_download_that_reserved_its_space_is_salvaged():
    state = weights()
    whole, cut = read(save(state)), offset_of("in.pt", state["layers.2.weight"]) + 9
    report = doctor.fix(write("in.pt", whole[:cut].ljust(len(whole), b"\0")), "o.pt", salvage=True)
    assert finding(report, "truncated").keys == ("layers.2.weight",)
    assert list(torch.load("o.pt")) == ["layers.0.weight", "layers.1.weight"]


def test_damage_never_gets_a_fresh_checksum():
    state = weights()
    flip_bit(save(state), offset_of("in.pt", state["layers.1.weight"]))
    assert not torch.equal(torch.load("in.pt")["layers.1.weight"], state["layers.1.weight"])
    for options in ({}, {"unsafe": True}, {"ignore": "checksum-mismatch"}):
        report = doctor.fix("in.pt", "out.safetensors", **options)
        assert finding(report, "checksum-mismatch").keys == ("layers.1.weight",)
        assert os.listdir() == ["in.pt"]
    assert not doctor.fix("in.pt", "out.pt", salvage=True).ok
    del state["layers.1.weight"]
    assert_same(state, torch.load("out.pt"))


def test_salvage_does_not_launder_a_damaged_storage_that_no_key_names():
    class Hooked:
        def __reduce__(self):
            return torch._utils._rebuild_parameter, (torch.ones(2), True, {0: hidden})

    hidden = torch.randn(9)
    flip_bit(save({"w": Hooked()}), offset_of("in.pt", hidden))
    with pytest.raises(doctor.DoctorError, match="an object other than a tensor needs it"):
        doctor.fix("in.pt", "out.pt", salvage=True)


def test_a_view_that_reaches_outside_its_storage_is_a_finding():
    data = records_of(save({"w": torch.ones(7), "b": torch.ones(2)}))
    data["in/data.pkl"] = data["in/data.pkl"].replace(b"K\x07\x85", b"K\x09\x85")
    del data["in/.format_version"]
    with pytest.raises(RuntimeError):
        torch.load(files.write_zip("far.pt", data))
    assert finding(doctor.inspect("far.pt"), "out-of-bounds").keys == ("w",)


def test_an_empty_tensor_whose_strides_overflow_is_a_finding():
    with pytest.raises(RuntimeError, match="overflow"):
        torch.empty(0, 2**62, 4)
    header = {"w": {"dtype": "F32", "shape": [0, 2**62, 4], "data_offsets": [0, 0]}}
    report = doctor.fix(files.write_safetensors(header, b""), "out.pt")
    assert finding(report, "out-of-bounds").keys == ("w",)


def test_an_archive_entry_that_points_outside_is_a_finding():
    files.write_zip("x.pt", records_of(save(weights())) | {"in/../../.bashrc": "oops"})
    (entry,) = finding(doctor.inspect("x.pt"), "out-of-bounds").facts.measured["entries"]
    assert entry.endswith(".bashrc")


def test_no_flipped_bit_passes_as_healthy_with_other_values():
    state = {"w": torch.randn(3), "n": torch.arange(2), "epoch": 7}
    whole, dice = read(save(state)), random.Random(0)
    for offset in range(len(whole)):
        flip_bit(write("x.pt", whole), offset, dice.randrange(8))
        if doctor.inspect("x.pt").ok:
            assert_same(state, torch.load("x.pt"))


def test_no_flipped_bit_in_an_npz_passes_as_healthy_with_other_values():
    np.savez("in.npz", w=np.arange(3.0), v=np.ones(1))
    whole, dice = read("in.npz"), random.Random(0)
    for offset in range(len(whole)):
        flip_bit(write("x.npz", whole), offset, dice.randrange(8))
        if doctor.inspect("x.npz").ok:
            with np.load("x.npz") as arrays:
                assert {k: v.tolist() for k, v in arrays.items()} == {"w": [0, 1, 2], "v": [1]}


@pytest.mark.parametrize("container", CONTAINERS)
def test_no_prefix_of_a_file_passes_as_healthy(container):
    path = CONTAINERS[container]({"w": torch.randn(3), "n": torch.arange(2)})
    whole = read(path)
    for length in range(len(whole)):
        assert not doctor.inspect(write(path, whole[:length])).ok, length


def test_a_safetensors_download_that_reserved_its_space_is_salvaged():
    state = weights()
    whole = read(save(state, "in.safetensors"))
    cut = offset_of("in.safetensors", state["layers.1.weight"]) + 100
    write("in.safetensors", whole[:cut].ljust(len(whole), b"\0"))
    report = doctor.fix("in.safetensors", "out.pt", salvage=True)
    assert finding(report, "truncated").keys == ("layers.1.weight", "layers.2.weight")
    assert list(torch.load("out.pt")) == ["layers.0.weight"]

    # Padded rows before a layer that starts at zero are healthy.
    state["layers.1.weight"][2:] = state["layers.2.weight"][:] = 0
    assert doctor.inspect(save(state, "in.safetensors")).ok


def test_a_cut_gzip_is_salvaged():
    state = {name: torch.randn(5000) for name in "abc"}
    write("in.pt.gz", gzip.compress(read(save(state)))[:-9000])
    assert not doctor.fix("in.pt.gz", "out.pt", salvage=True).ok
    del state["c"]
    assert_same(state, torch.load("out.pt"))


@pytest.mark.parametrize("second_size", [6, 3000])
def test_a_second_save_to_the_same_file_is_never_lost(second_size):
    first = {"w": torch.randn(2, 3).t()}
    second = files.saved_bytes({"w": torch.zeros(second_size // 3, 3).t()})
    both = read(write("in.pt", files.saved_bytes(first) + second))
    with pytest.raises(doctor.DoctorError, match="--in-place would destroy"):
        doctor.fix("in.pt", in_place=True)
    assert read("in.pt") == both
    assert f"{len(second):,} bytes after its end" in notes(doctor.fix("in.pt", "out.pt"))
    assert_same(first, torch.load("out.pt"))


def test_zeros_after_a_whole_archive_are_no_truncation():
    state = weights()
    write("in.pt", files.saved_bytes(state) + bytes(100_000))
    assert finding(doctor.inspect("in.pt"), "malformed").facts.measured["surplus_bytes"] == 100_000
    assert doctor.fix("in.pt", in_place=True).ok
    assert_same(state, torch.load("in.pt"))


@pytest.mark.parametrize("whole_count", [1, 2])
@pytest.mark.parametrize("container", ["legacy", "safetensors"])
def test_salvage_leaves_out_the_tensor_in_which_the_zeros_begin(container, whole_count):
    state = {f"{number}.weight": torch.randn(20, 40) for number in range(3)}
    path = CONTAINERS[container](state)
    order, whole = sorted(state, key=lambda key: offset_of(path, state[key])), read(path)
    write(path, whole[: offset_of(path, state[order[whole_count]]) + 1001].ljust(len(whole), b"\0"))
    report = doctor.fix(path, "out.pt", salvage=True)
    assert set(finding(report, "truncated").keys) == set(order[whole_count:])
    assert_same_tensors({key: state[key] for key in order[:whole_count]}, torch.load("out.pt"))


@pytest.mark.parametrize("container", ["legacy", "safetensors"])
@pytest.mark.parametrize(
    "thin",
    [
        lambda weight: torch.nn.functional.pad(weight, (0, 3, 0, 5)),
        lambda weight: torch.nn.functional.pad(weight * (weight > 0), (0, 0, 0, 5)),
        lambda weight: weight.tril(-30).flip(0),
        torch.zeros_like,
    ],
)
def test_padded_pruned_and_triangular_weights_are_no_download(container, thin):
    for _ in range(5):
        state = {"a.weight": torch.randn(40, 40), "z.weight": thin(torch.randn(40, 40))}
        assert not doctor.inspect(CONTAINERS[container](state)).findings
        assert doctor.inspect(CONTAINERS[container](state | {"zz.weight": torch.zeros(4, 4)})).ok


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: files.write_zip("x.zip", {"m": read("in.safetensors")}),
        lambda: write("x.gz", gzip.compress(read("in.safetensors"), 0)),
    ],
)
def test_safetensors_in_an_archive_that_does_not_compress_is_unwrapped(wrap):
    save(state := weights(), "in.safetensors")
    assert doctor.fix(wrap(), "out.pt").ok
    assert_same_tensors(state, torch.load("out.pt"))


@pytest.mark.parametrize("kind", ["tar", "gztar"])
def test_an_unzipped_archive_in_a_tar_is_rebuilt(kind):
    save(state := weights())
    assert doctor.fix(shutil.make_archive("again", kind, _unzipped()), "out.pt").ok
    assert_same(state, torch.load("out.pt"))


def test_a_tar_with_a_projects_own_data_pkl_is_no_unzipped_archive():
    save(weights(), "a/model.pt")
    write("a/data.pkl", pickle.dumps({"labels": ["cat"]}))
    write("a/version", "3\n")
    report = doctor.inspect(shutil.make_archive("project", "tar", "a"))
    assert "./model.pt" in finding(report, "not-a-checkpoint").facts.measured["members"]


def test_damage_outside_the_tensors_cannot_be_salvaged():
    torch.jit.save(torch.jit.script(torch.nn.Linear(2, 2)), "in.pt", {"notes.txt": "trained"})
    files.write_zip("in.pt", records_of("in.pt"))
    report = doctor.fix(flip_bit("in.pt", read("in.pt").index(b"trained")), "out.pt", salvage=True)
    assert not finding(report, "checksum-mismatch").facts.can_salvage
    assert not os.path.exists("out.pt")
