"""Folders of components, judged by diffusers and sentence-transformers."""

import os
import shutil
from pathlib import Path

import diffusers
import pytest
import safetensors.torch
import torch

import checkpoint_doctor as doctor
from tests.support.files import read, write
from tests.support.judge import assert_same_tensors, finding, notes, problems
from tests.support.pretrained import edit, llama, save_tokenizer, settings

UNET = "pipe/unet/diffusion_pytorch_model.safetensors"
pytestmark = pytest.mark.filterwarnings("ignore")


def pipeline(folder="pipe", **options):
    sizes = {"block_out_channels": (4,), "layers_per_block": 1, "norm_num_groups": 2}
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    unet = diffusers.UNet2DModel(sample_size=4, add_attention=False, **sizes, **blocks)
    pipe = diffusers.LDMPipeline(diffusers.VQModel(**sizes), unet, diffusers.DDIMScheduler())
    pipe.save_pretrained(folder, **options)
    return pipe


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def assert_loads_as(folder, pipe, dtype=torch.float32):
    again = diffusers.DiffusionPipeline.from_pretrained(folder, torch_dtype=dtype)
    for name in ("unet", "vqvae"):
        expected = getattr(pipe, name).to(dtype).state_dict()
        assert_same_tensors(expected, getattr(again, name).state_dict())


@pytest.mark.parametrize(
    "options", [{}, {"max_shard_size": "4KB"}, {"safe_serialization": False}, {"variant": "fp16"}]
)
def test_a_pipeline_is_one_healthy_checkpoint(options):
    pipe = pipeline(**options)
    (file,) = (report := doctor.check(".")).files
    assert (file.path, problems(report)) == ("pipe", [])
    assert file.tensor_count == len(pipe.unet.state_dict()) + len(pipe.vqvae.state_dict())
    doctor.fix("pipe", "copy")
    assert files("copy") == files("pipe")
    assert doctor.diff("pipe", "copy").exit_status == 0


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("options", [{"safe_serialization": False}, {"max_shard_size": "4KB"}])
def test_each_component_is_cast_and_converted(in_place, options):
    pipe, out = pipeline(**options), "pipe" if in_place else "out"
    if not in_place:
        pipeline("out", max_shard_size="8KB")
    asked = {"dtype": "float16", "to": "safetensors", "max_shard_size": "1GB"}
    assert doctor.fix("pipe", dry_run=True, **asked).ok
    assert doctor.fix("pipe", None if in_place else out, in_place=in_place, force=True, **asked).ok
    live = [name for name in os.listdir(f"{out}/unet") if not name.endswith(".bak")]
    assert sorted(live) == ["config.json", os.path.basename(UNET)]
    assert {tensor.dtype for tensor in doctor.inspect(out).files[0].tensors} == {"float16"}
    assert_loads_as(out, pipe, torch.float16)


def test_only_the_faulty_component_is_written_again():
    pipe = pipeline()
    os.remove(UNET)
    state = pipe.unet.state_dict()
    state["conv_in.weight"] = state["conv_in.weight"].mT.contiguous().mT
    torch.save(state, "pipe/unet/diffusion_pytorch_model.bin")
    assert finding(doctor.inspect("pipe"), "non-contiguous").keys == ("unet/conv_in.weight",)
    assert problems(doctor.fix("pipe", "out")) == []
    assert files("out/vqvae") == files("pipe/vqvae")
    assert_loads_as("out", pipe)


def test_one_component_is_extracted_and_none_is_left_empty():
    pipe = pipeline()
    doctor.fix("pipe", "unet.safetensors", extract=True, key="unet")
    assert_same_tensors(pipe.unet.state_dict(), safetensors.torch.load_file("unet.safetensors"))
    with pytest.raises(doctor.DoctorError, match="vqvae has no weights"):
        doctor.fix("pipe", "out", drop="vqvae/*")


@pytest.mark.parametrize(
    "lost", [UNET, "pipe/unet", "pipe/vqvae/config.json", "pipe/scheduler/scheduler_config.json"]
)
def test_what_the_index_names_must_be_there(lost):
    pipeline()
    (shutil.rmtree if os.path.isdir(lost) else os.remove)(lost)
    with pytest.raises((OSError, ValueError)):
        diffusers.DiffusionPipeline.from_pretrained("pipe")
    for report in (doctor.check("."), doctor.fix("pipe", "out")):
        assert finding(report, "missing-component").facts.folder == lost.split("/")[1]


def test_damage_in_a_component_or_in_the_index():
    pipeline()
    write(UNET, read(UNET)[:-9])
    assert finding(doctor.inspect("pipe"), "truncated").part.startswith("unet")
    write("pipe/model_index.json", read("pipe/model_index.json")[:-9])
    assert "unreadable-config" in problems(doctor.check("pipe"))


def test_configs_alone_are_not_a_checkpoint():
    pipeline()
    for path in Path("pipe").glob("*/*.safetensors"):
        path.unlink()
    assert problems(doctor.inspect("pipe/model_index.json")) == ["not-a-checkpoint"]
    with pytest.raises(doctor.DoctorError, match="no checkpoint"):
        doctor.check("pipe")


def test_a_component_outside_the_folder_is_not_read():
    pipeline()
    shutil.copytree("pipe/unet", "outside")
    edit(
        "pipe/model_index.json", **{"../outside": ["diffusers", "UNet2DModel"], "off": [None, None]}
    )
    report = doctor.inspect("pipe")
    assert finding(report, "missing-component").facts.folder == "../outside"
    assert not any("outside" in tensor.key for tensor in report.files[0].tensors)


def test_a_text_encoder_is_held_against_its_config_and_its_tokenizer():
    pipeline()
    llama().save_pretrained("pipe/text_encoder")
    save_tokenizer("pipe/tokenizer", 41)
    named = {"text_encoder": ["transformers", "Llama"], "tokenizer": ["transformers", "Tokenizer"]}
    edit("pipe/model_index.json", **named)
    edit("pipe/text_encoder/config.json", intermediate_size=9)
    assert problems(doctor.inspect("pipe")) == ["config-mismatch", "tokenizer-mismatch"]
    assert problems(doctor.fix("pipe", "out", dtype="bfloat16")) == ["tokenizer-mismatch"]
    config = settings("out/text_encoder/config.json")
    assert (config["intermediate_size"], config["dtype"]) == (24, "bfloat16")


@pytest.mark.parametrize("dense", [False, True])
def test_sentence_transformers(dense):
    from sentence_transformers import SentenceTransformer, models

    llama().model.save_pretrained("base")
    save_tokenizer("base", 39, ["<pad>"])
    edit("base/tokenizer_config.json", pad_token="<pad>")
    modules = [models.Transformer("base"), models.Pooling(16), *[models.Dense(16, 5)] * dense]
    model = SentenceTransformer(modules=[*modules, models.Normalize()], device="cpu")
    model.save("st", create_model_card=False)
    (file,) = (report := doctor.check("st")).files
    assert (problems(report), file.tensor_count) == ([], len(model.state_dict()))
    assert "does not follow" not in notes(doctor.fix("st", "out", dtype="float64"))
    again = SentenceTransformer("out", device="cpu")
    torch.testing.assert_close(again.double().state_dict(), model.double().state_dict())
    shutil.rmtree("st/2_Dense" if dense else "st/1_Pooling")
    assert problems(doctor.check("st")) == ["missing-component"]


def test_another_program_s_modules_json_is_left_alone():
    llama().save_pretrained("m")
    for text in ('{"Modules": []}', "[1", "[]"):
        write("m/modules.json", text)
        assert problems(doctor.inspect("m")) == []


def test_one_file_of_a_component_gets_the_pipelines_verdict():
    pipeline()
    Path("pipe/vqvae/diffusion_pytorch_model.safetensors").unlink()
    whole = doctor.check("pipe")
    assert not whole.ok
    for name in ("model_index.json", "unet/config.json", "scheduler/scheduler_config.json"):
        assert doctor.check(f"pipe/{name}") == whole


def test_a_cut_shard_of_a_component_is_named_with_its_folder():
    pipeline(max_shard_size="4KB")
    shard = min(Path("pipe/unet").glob("*.safetensors"))
    write(shard, read(shard)[:-9])
    found = finding(doctor.check("pipe"), "truncated")
    assert (found.part, Path(found.file)) == (f"unet/{shard.name}", shard)


def test_differing_copies_in_two_components_need_consent():
    pipeline(max_shard_size="4KB")
    for name in ("unet", "vqvae"):
        first, second, *_ = sorted(Path("pipe", name).glob("*.safetensors"))
        key, tensor = next(iter(safetensors.torch.load_file(first).items()))
        tensors = safetensors.torch.load(read(second)) | {key: tensor + 1}
        safetensors.torch.save_file(tensors, second, {"format": "pt"})
    assert doctor.fix("pipe", "out").files[0].output is None
