"""What file names promise."""

TORCH_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt")
_OWN_SUFFIX = ("safetensors", "npz", "npy", "gguf", "pt2")
WEIGHT_SUFFIXES = (
    *TORCH_SUFFIXES,
    *(".safetensors", ".sft", ".npz", ".npy", ".gguf", ".pt2", ".ptl", ".torchscript"),
    *(".pth.tar", ".pt.tar", ".ckpt.tar", ".pt.gz", ".pth.gz"),
)


def format_named_by(path: str) -> str | None:
    """Return `torch`, or the name of another format, if the suffix says so."""
    lowered = path.lower()
    if lowered.removesuffix(".tar").endswith(TORCH_SUFFIXES):
        return "torch"
    if lowered.endswith(".sft"):
        return "safetensors"
    return next((name for name in _OWN_SUFFIX if lowered.endswith(f".{name}")), None)


def suffix_misleads(path: str, format_name: str) -> bool:
    """Tell whether a loader that goes by the name would fail. Many formats use `.bin` rightly."""
    promised = format_named_by(path)
    if promised == "torch":
        return format_name in ("safetensors", "npz", "npy")
    # numpy.load goes by content, and TorchScript files are called .pt2 too.
    harmless = {promised, format_name} in ({"npy", "npz"}, {"pt2", "torchscript"})
    return promised not in (None, format_name) and not harmless
