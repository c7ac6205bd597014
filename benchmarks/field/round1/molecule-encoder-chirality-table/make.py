import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


features = target / "ogb/utils/features.py"
present = features.read_text()
features.write_text(present.replace('"CHI_OTHER", "misc"', '"CHI_OTHER"'))
python("pretraining.py --name GEOM")
features.write_text(present)
