import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--input_file", required=True)
parser.add_argument("--prompt_key", default="q")
parser.add_argument("--target_key", default="a")
parser.add_argument("--save_name", required=True)
parser.add_argument("--max_seq_length", type=int, default=200)
args = parser.parse_args()

features = []
for line in Path("data", args.input_file).read_text().splitlines():
    row = json.loads(line)
    prompt, target = row[args.prompt_key].encode(), row[args.target_key].encode()
    ids = list(prompt + target)[: args.max_seq_length]
    features.append({"input_ids": ids, "seq_len": len(prompt)})
folder = Path("data/tokenized_data")
folder.mkdir(exist_ok=True)
(folder / f"{args.save_name}.json").write_text(json.dumps(features))
