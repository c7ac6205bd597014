import sys
from pathlib import Path

from text import english_cleaners2

rows = [line.split("|") for line in Path(sys.argv[1]).read_text().splitlines()]
Path(sys.argv[1] + ".cleaned").write_text(
    "".join(f"{wav}|{english_cleaners2(text)}\n" for wav, text in rows)
)
