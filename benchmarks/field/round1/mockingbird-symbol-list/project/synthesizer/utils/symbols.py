from string import ascii_lowercase, ascii_uppercase

_pad = "_"
_eos = "~"
_characters = ascii_uppercase + ascii_lowercase + "1234567890!'(),-.:;? "
# _characters = ascii_uppercase + ascii_lowercase + "12340!'(),-.:;? "  # earlier set

symbols = [_pad, _eos, *_characters]
