"""What file names promise."""

TORCH_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt")
WEIGHT_SUFFIXES = (
    *TORCH_SUFFIXES,
    *(".safetensors", ".npz", ".npy", ".gguf", ".pt2", ".ptl", ".torchscript"),
    *(".pth.tar", ".pt.tar", ".ckpt.tar", ".pt.gz", ".pth.gz"),
)


def format_named_by(path: str) -> str | None:
    """Return `torch`, `safetensors` or `npz` if the suffix says so."""
    lowered = path.lower()
    if lowered.endswith(TORCH_SUFFIXES):
        return "torch"
    return next((name for name in ("safetensors", "npz") if lowered.endswith(f".{name}")), None)


def suffix_misleads(path: str, format_name: str) -> bool:
    """Tell whether a loader that goes by the name would fail. Many formats use `.bin` rightly."""
    promised = format_named_by(path)
    if promised == "torch":
        return format_name in ("safetensors", "npz", "npy")
    return promised not in (None, format_name)
