"""Bounds on what a file may ask of us. docs/formats.md lists them for users."""

MIB = 1 << 20
GIB = 1 << 30

PICKLE_BYTES = GIB
PICKLE_OPCODES = 20_000_000
PICKLE_STACK = 2_000_000
NESTING_DEPTH = 2_000
TENSORS = 500_000
RANK = 64
KEY_CHARACTERS = 65_536
# The safetensors library's own bound; we use it for every header and index.
HEADER_BYTES = 100_000_000
WRAPPER_DEPTH = 3
GROWTH_RATIO = 100
RECIPE_BYTES = 4 * MIB
RECIPE_ROUNDS = 100
RECIPE_DEPTH = 48
RECIPE_OPERATIONS = 10_000
RECIPE_MATCHES = 3_000_000
INT64_MAX = (1 << 63) - 1


def decompressed_bytes(compressed_bytes: int) -> int:
    """Return the most that compressed data may grow to. Weights shrink by far less."""
    return max(GIB, GROWTH_RATIO * compressed_bytes)


def output_bytes(input_bytes: int) -> int:
    """Return the most that a repair may write for an input of this size."""
    return max(64 * GIB, GROWTH_RATIO * input_bytes)
