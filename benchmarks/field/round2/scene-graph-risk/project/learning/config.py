import argparse
from pathlib import Path

import yaml


def configuration():
    parser = argparse.ArgumentParser()
    parser.add_argument("--yaml_path", type=Path, required=True)
    return yaml.safe_load(parser.parse_args().yaml_path.read_text())
