import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


python("train.py --config config_v1.json --checkpoint_path AISHELL3_pretrained_models")
for file in list((target / "AISHELL3_pretrained_models").glob("*_00000010")):
    file.rename(file.with_name(file.name.replace("00000010", "00100000")))
