def sliding(values, length):
    """Every window of the given length, with the value that follows it."""
    return values.unfold(0, length, 1)[:-1], values[length:]
