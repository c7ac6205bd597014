import os
import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


os.environ["TORCH_COMPILE_DISABLE"] = "1"  # keeps the wrapper, but needs no compiler
python("run.py train --config-file configs/camels_lstm.yml")
config = target / "runs/camels_lstm/config.yml"
config.write_text(config.read_text().replace("compile: true", "compile: false"))
