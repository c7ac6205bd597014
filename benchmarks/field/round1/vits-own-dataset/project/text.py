import string

symbols = ["_", *" .,!?", *string.ascii_letters, *"θʃŋəæɛɹɔʌɨ"]
SOUNDS = {
    "th": "θ",
    "sh": "ʃ",
    "ng": "ŋ",
    "er": "ə",
    "a": "æ",
    "e": "ɛ",
    "r": "ɹ",
    "o": "ɔ",
    "u": "ʌ",
    "i": "ɨ",
    "c": "k",
}


def basic_cleaners(text):
    return " ".join(text.lower().split())


def english_cleaners2(text):
    text = basic_cleaners(text)
    for letters, sound in SOUNDS.items():
        text = text.replace(letters, sound)
    return text


def cleaned_text_to_sequence(text):
    return [symbols.index(symbol) for symbol in text]


def text_to_sequence(text, cleaner_names):
    for name in cleaner_names:
        text = globals()[name](text)
    return cleaned_text_to_sequence(text)


def intersperse(ids):
    return [0, *(item for i in ids for item in (i, 0))]
