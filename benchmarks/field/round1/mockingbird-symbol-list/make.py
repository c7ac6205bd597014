import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


symbols = target / "synthesizer/utils/symbols.py"
present = symbols.read_text()
symbols.write_text(present.replace("1234567890", "12340"))
python("synthesizer_train.py ceshi")
symbols.write_text(present)
