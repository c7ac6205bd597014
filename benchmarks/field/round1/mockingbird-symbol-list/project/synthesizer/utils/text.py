from .symbols import symbols

_index = {symbol: i for i, symbol in enumerate(symbols)}


def text_to_sequence(text):
    return [_index[c] for c in text + "~" if c in _index]
