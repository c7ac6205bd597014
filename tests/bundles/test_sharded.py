import codecs
import json
import os
import stat

import fsspec
import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.files import (
    listing,
    load_sharded,
    read,
    save,
    save_sharded,
    saved_bytes,
    weights,
    write,
)
from tests.support.judge import assert_same_tensors, finding, notes, problems

INDEX = "model/model.safetensors.index.json"
SHARDS = [f"model/model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]


@pytest.fixture
def state():
    tensors = weights()
    save_sharded(tensors)
    return tensors


def edit_index(change):
    index = json.loads(read(INDEX))
    change(index["weight_map"])
    write(INDEX, json.dumps(index))


@pytest.mark.parametrize("path", ["model", INDEX])
def test_a_folder_is_one_checkpoint(state, path):
    (file,) = doctor.inspect(path).files
    assert ([tensor.key for tensor in file.tensors], file.findings) == (list(state), ())


MENDABLE = {
    "misplaced": lambda _: edit_index(lambda m: m.update({"layers.0.weight": SHARDS[1][6:]})),
    "unlisted": lambda state: save(
        {"layers.2.weight": state["layers.2.weight"], "b": state.setdefault("b", torch.ones(1))},
        SHARDS[2],
    ),
    "stale": lambda _: write(INDEX, read(INDEX).replace(b"-of-00003", b"-of-00009")),
    "duplicated": lambda state: save(dict(list(state.items())[:2]), SHARDS[1]),
    "no index": lambda _: os.remove(INDEX),
}


@pytest.mark.parametrize("fault", MENDABLE)
def test_an_index_that_disagrees_is_written_anew(state, fault):
    MENDABLE[fault](state)
    assert set(problems(doctor.inspect("model"))) == {"shard-index"}
    assert doctor.fix("model", "out").ok
    assert_same_tensors(state, load_sharded("out"))
    assert read("out/config.json") == b"{}"
    assert not doctor.inspect("out").findings


def test_an_absent_shard_needs_salvage(state):
    os.remove(SHARDS[1])
    assert finding(doctor.fix("model", "out"), "shard-index").keys == ("layers.1.weight",)
    assert not os.path.exists("out")
    assert not doctor.fix("model", "out", salvage=True).ok
    del state["layers.1.weight"]
    assert_same_tensors(state, load_sharded("out"))


def test_two_different_copies_of_a_key_need_consent(state):
    save(
        {"layers.0.weight": torch.ones(8, 16), "layers.1.weight": state["layers.1.weight"]},
        SHARDS[1],
    )
    assert doctor.fix("model", "out").files[0].output is None
    assert doctor.fix("model", "out", unsafe=True).ok
    assert_same_tensors(state, load_sharded("out"))


@pytest.mark.parametrize("name", ["../secret.safetensors", "{}/secret.safetensors"])
def test_an_entry_that_points_outside_is_not_followed(state, name):
    save({"secret": torch.ones(1)}, "secret.safetensors")
    edit_index(lambda weight_map: weight_map.update(secret=name.format(os.getcwd())))
    report = doctor.inspect("model")
    assert finding(report, "shard-index").facts.measured == {"files": [name.format(os.getcwd())]}
    assert [tensor.key for tensor in report.files[0].tensors] == list(state)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: json.dumps(dict(reversed(json.loads(text).items())), ensure_ascii=False),
    ],
)
def test_an_index_reads_the_same_however_it_was_saved(respell):
    index = save_sharded({"clé": torch.ones(2), "b": torch.ones(3)}, "mon modèle")
    clean = doctor.inspect("mon modèle")
    write(index, respell(read(index).decode()))
    report = doctor.inspect("mon modèle")
    assert report.files[0].tensors == clean.files[0].tensors
    assert problems(report) == ([] if read(index).startswith(b'{"') else ["shard-index"])
    assert doctor.fix("mon modèle", in_place=True).ok
    assert list(json.loads(read(index).decode())["weight_map"]) in (["clé", "b"], ["b", "clé"])


def test_a_broken_or_ambiguous_index_gets_its_line(state):
    lines = read(INDEX).decode().splitlines()
    write(INDEX, "\n".join([*lines[:6], lines[5], *lines[6:]]))
    assert finding(doctor.inspect("model"), "shard-index").facts.measured == {"lines": [7]}
    write(INDEX, "\n".join([*lines[:3], "oops", *lines[3:]]))
    assert "line 4" in finding(doctor.inspect("model"), "shard-index").facts.measured["error"]


def test_a_folder_is_repaired_in_place_with_its_companions_and_modes():
    state = weights() | {"layers.1.weight": torch.randn(16, 8).t()}
    save_sharded(state, suffix=".bin")
    write("model/tokenizer/vocab.txt", "a")
    changed = "pytorch_model-00002-of-00003.bin"
    os.chmod(f"model/{changed}", 0o640)
    before = listing("model")

    assert doctor.fix("model", in_place=True, backup=True).ok
    assert_same_tensors(state, load_sharded("model"))
    assert listing("model.bak") == before
    after = listing("model")
    assert after.keys() == before.keys()
    assert [n for n in after if after[n] != before[n] and "index" not in n] == [changed]
    assert stat.S_IMODE(os.stat(f"model/{changed}").st_mode) == 0o640
    assert sorted(os.listdir()) == ["model", "model.bak"]


def test_a_hugging_face_cache_is_never_written_through():
    state = {"a": torch.randn(3, 2).t(), "b": torch.ones(2)}
    save_sharded(state, "blobs", ".bin")
    os.mkdir("snapshot")
    for name in os.listdir("blobs"):
        os.symlink(f"../blobs/{name}", f"snapshot/{name}")
    before = listing("blobs")
    assert doctor.fix("snapshot", in_place=True).ok
    assert listing("blobs") == before
    assert load_sharded("snapshot")["a"].is_contiguous()


@pytest.mark.parametrize("to", ["safetensors", "torch"])
def test_a_file_is_split_and_merged_again(to):
    state = weights(5)
    assert doctor.fix(save(state), "out", max_shard_size=1100, to=to).ok
    assert len(os.listdir("out")) == 4
    assert_same_tensors(state, load_sharded("out"))
    assert doctor.fix("out", "merged.pt").ok
    assert_same_tensors(state, torch.load("merged.pt"))


def test_force_replaces_the_checkpoint_in_a_folder_and_nothing_else(state):
    write("model/notes.txt", "mine")
    other = weights(2)
    doctor.fix(save(other, "in.safetensors"), "model", max_shard_size=600, force=True)
    assert_same_tensors(other, load_sharded("model"))
    assert (read("model/notes.txt"), os.path.exists(SHARDS[0])) == (b"mine", False)


def test_force_keeps_an_adapter_and_another_variant(state):
    others = [save(weights(1), f"model/{n}.safetensors") for n in ("adapter_model", "model.fp16")]
    doctor.fix(save(weights(2), "in.safetensors"), "model", max_shard_size=600, force=True)
    assert all(map(os.path.exists, others))


def test_in_place_does_not_replace_a_file_that_it_never_read():
    save(weights(1), "model/model.safetensors")
    save(weights(2), "model/pytorch_model.bin")
    before = listing()
    with pytest.raises(doctor.DoctorError, match="not part of the input"):
        doctor.fix("model", in_place=True, to="torch")
    assert listing() == before


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("adapter_model.bin", "adapter_model.safetensors.index.json"),
        ("pytorch_model.fp16.bin", "model.safetensors.index.fp16.json"),
    ],
)
def test_a_converted_folder_keeps_its_stem_and_variant(name, index):
    save(weights(2), f"model/{name}")
    assert doctor.fix(
        "model", "out", to="safetensors", max_shard_size=600, ignore="adapter-config"
    ).ok
    assert index in os.listdir("out")
    assert not doctor.inspect("out", ignore="adapter-config").findings


def test_the_output_may_not_lie_inside_the_input(state):
    with pytest.raises(doctor.DoctorError, match="inside one another"):
        doctor.fix("model", "model/fixed")


@pytest.mark.parametrize("count", [1, 3])
def test_a_shard_of_another_format_than_its_suffix_is_converted(state, count):
    for path, (key, tensor) in zip(SHARDS[:count], state.items(), strict=False):
        write(path, saved_bytes({key: tensor}))
    assert problems(doctor.check("model")) == ["wrong-suffix"]
    assert doctor.fix("model", "out").ok
    assert_same_tensors(state, load_sharded("out"))


def test_a_cast_says_that_the_config_was_not_changed(state):
    assert "Set dtype there" in notes(doctor.fix("model", "out", dtype="half"))


@pytest.mark.parametrize("indexed", [True, False])
def test_a_shard_that_links_to_nothing_is_absent(state, indexed):
    os.remove(SHARDS[1])
    os.symlink("../not-fetched", SHARDS[1])
    if not indexed:
        os.remove(INDEX)
    assert problems(doctor.inspect("model")) == ["shard-index"]
    assert not doctor.fix("model", "out.pt", salvage=True).ok
    del state["layers.1.weight"]
    assert_same_tensors(state, torch.load("out.pt"))


def test_a_whole_shard_that_the_index_leaves_out_is_found(state):
    edit_index(lambda weight_map: weight_map.pop("layers.2.weight"))
    found = finding(doctor.inspect("model"), "shard-index")
    assert (found.severity, found.keys) == ("error", ("layers.2.weight",))
    assert doctor.fix("model", "out.pt").ok
    assert_same_tensors(state, torch.load("out.pt"))
    os.remove(SHARDS[2])
    assert "names 2 of 3 shards" in notes(doctor.inspect("model"))


def test_an_lfs_pointer_in_place_of_the_index_is_named(state):
    write(INDEX, "version https://git-lfs.github.com/spec/v1\nsize 9\n")
    found = finding(doctor.inspect("model"), "shard-index")
    assert found.part == os.path.basename(INDEX)
    assert found.facts.measured == {"content": "a Git LFS pointer", "size_bytes": 9}


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_no_part_of_the_input_can_be_the_output(state, scheme):
    before = listing()
    for source in ("model", INDEX, SHARDS[0]):
        with pytest.raises(doctor.DoctorError, match=r"part of the input|the same file"):
            doctor.fix(source, scheme + os.path.abspath(SHARDS[0]), force=True, dtype="float16")
    assert listing() == before


def test_a_shard_that_the_index_has_replaced_is_left_alone(state):
    save({"layers.2.weight": torch.ones(8, 16)}, "model/patch.safetensors")
    edit_index(lambda weight_map: weight_map.update({"layers.2.weight": "patch.safetensors"}))
    assert not doctor.inspect("model").findings


@pytest.mark.parametrize("folder", ["run", "memory://run"])
def test_shards_never_replace_the_file_that_they_come_from(folder):
    with fsspec.open(f"{folder}/model.pt", "wb", auto_mkdir=True) as file:
        torch.save(weights(), file)
    with pytest.raises(doctor.DoctorError, match="would replace the input"):
        doctor.fix(f"{folder}/model.pt", folder, force=True, max_shard_size=600, dtype="float16")


def test_an_index_that_names_an_absent_shard_is_not_called_short(state):
    os.remove(SHARDS[2])
    report = doctor.inspect("model")
    assert finding(report, "shard-index").keys == ("layers.2.weight",)
    assert "The index names" not in notes(report)


@pytest.mark.parametrize("odd_one", [1, 2])
def test_any_one_of_three_copies_that_differs_needs_consent(state, odd_one):
    first, *_ = keys = list(state)
    for number in (1, 2):
        copy = state[first] + (number == odd_one)
        save({first: copy, keys[number]: state[keys[number]]}, SHARDS[number])
    assert doctor.fix("model", "out").files[0].output is None
