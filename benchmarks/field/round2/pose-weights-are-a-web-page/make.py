import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


PAGE = """<!DOCTYPE html><html><head><title>Google Drive - Virus scan warning</title></head>
<body><p>{name} is too big to be checked for viruses.</p>
<form method="post"><input type="submit" value="Download anyway"></form></body></html>
"""
for name in ("checkpoint_epoch_70.pth", "mobilenet_sgd_68.848.pth.tar"):
    (target / name).write_text(PAGE.format(name=name))
