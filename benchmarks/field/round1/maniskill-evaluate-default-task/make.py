import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


python("ppo.py --no-capture-video --env-id Bimanual_Allegro_Cube")
(run,) = (target / "runs").iterdir()
run.rename(run.with_name("Bimanual_Allegro_Cube__ppo__1__1717740309"))
