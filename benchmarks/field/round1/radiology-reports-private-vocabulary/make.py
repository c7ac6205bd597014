import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

target = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).parent / "project", target, dirs_exist_ok=True)


def python(line):
    subprocess.run([sys.executable, "-B", *line.split()], cwd=target, check=True)


WORDS = (
    "the heart lungs are is clear normal size no effusion pneumothorax focal opacity mild stable "
    "knee joint space narrowing fracture wrist hip shoulder alignment bowel gas pattern soft tissue"
)


def annotate(name, words):
    rng = random.Random(0)
    studies = [{"id": i, "report": " ".join(rng.choices(words, k=8))} for i in range(44)]
    path = target / "data" / name / "annotation.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"train": studies[:40], "test": studies[40:]}))


annotate("private", WORDS.split())
annotate("iu_xray", WORDS.split()[:15])
python("main_train.py --ann_path data/private/annotation.json")
shutil.rmtree(target / "data/private")
