"""What file names promise."""

TORCH_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt")
_FORMAT_OF_SUFFIX = {
    **{f".{name}": name for name in ("safetensors", "npz", "npy", "gguf", "pt2")},
    ".sft": "safetensors",
}
WEIGHT_SUFFIXES = (
    *TORCH_SUFFIXES,
    *_FORMAT_OF_SUFFIX,
    *(".ptl", ".torchscript"),
    *(".pth.tar", ".pt.tar", ".ckpt.tar", ".pt.gz", ".pth.gz"),
)


def format_named_by(path: str) -> str | None:
    """Return `torch`, or the name of another format, if the suffix says so."""
    lowered = path.lower()
    if lowered.removesuffix(".tar").endswith(TORCH_SUFFIXES):
        return "torch"
    return next((name for end, name in _FORMAT_OF_SUFFIX.items() if lowered.endswith(end)), None)


def suffix_misleads(path: str, format_name: str) -> bool:
    """Tell whether a loader that goes by the name would fail. Many formats use `.bin` rightly."""
    promised = format_named_by(path)
    if promised == "torch":
        return format_name in ("safetensors", "npz", "npy")
    # numpy.load goes by content, and TorchScript files are called .pt2 too.
    harmless = {promised, format_name} in ({"npy", "npz"}, {"pt2", "torchscript"})
    return promised not in (None, format_name) and not harmless
