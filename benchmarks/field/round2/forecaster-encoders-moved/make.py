import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


def release(version):
    for line in ("add darts README.md .gitignore", f"commit -qm {version}", f"tag {version}"):
        identity = ["-c", "user.name=release", "-c", "user.email=release@example.invalid"]
        subprocess.run(["git", *identity, *line.split()], cwd=target, check=True)


def move_encoders(source, destination, version):
    file = target / (destination.replace(".", "/") + ".py")
    file.parent.mkdir(parents=True, exist_ok=True)
    (target / (source.replace(".", "/") + ".py")).rename(file)
    models = target / "darts/models.py"
    models.write_text(models.read_text().replace(source, destination))
    (target / "darts/__init__.py").write_text(f'__version__ = "{version}"\n')


OLD, NEW = "darts.utils.data.encoders", "darts.dataprocessing.encoders"
(target / ".gitignore").write_text("darts_logs/\n__pycache__/\n")
subprocess.run(["git", "init", "-qb", "master"], cwd=target, check=True)
move_encoders(NEW, OLD, "0.22.0")
release("0.22.0")
python("fit.py")
move_encoders(OLD, NEW, "0.23.0")
shutil.rmtree(target / "darts/utils/data")
release("0.23.0")
