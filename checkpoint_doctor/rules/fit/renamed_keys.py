"""Keys that the model knows under another name."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "renamed-keys",
    claims_of("renamed-keys"),
    summary="The file has the model's tensors under other names",
    what="Wrappers put segments into keys (DataParallel, DDP, torch.compile, FSDP, activation "
    "checkpointing, a trainer's `model.`), a model can have a prefix that the file lacks, and "
    "names change: gamma and beta, weight_norm's two APIs, a refactoring.",
    consequence="`load_state_dict` lists every key twice, as missing and as unexpected. With "
    "`strict=False` it loads nothing and says nothing.",
    example='torch.save(nn.DataParallel(model).state_dict(), "a.pt")  # module.fc.weight\n'
    'model.load_state_dict(torch.load("a.pt"))                # wants fc.weight',
    repair="Safe for wrappers, prefixes and known old names, guided by the model's keys; "
    "`_metadata` follows. Other renames need `--unsafe` or `--rename`. They are one guess "
    "for the whole model, from shape, name and order, together with any transposing, "
    "fusing, splitting or stacking.",
    symptoms=(
        "missing key(s)",
        "unexpected key(s)",
        "_orig_mod.",
        '"module.',
        "were not used when initializing",
    ),
    needs_model=True,
)
