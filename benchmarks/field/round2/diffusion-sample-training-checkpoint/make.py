import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


python("train.py --config configs/config_mnist.json")
