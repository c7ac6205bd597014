import argparse

from transformers import AutoModelForCausalLM

parser = argparse.ArgumentParser()
for option in ("--base", "--delta", "--target"):
    parser.add_argument(option, required=True)
args = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained(args.base)
delta = AutoModelForCausalLM.from_pretrained(args.delta).state_dict()
model.load_state_dict({name: value + delta[name] for name, value in model.state_dict().items()})
model.save_pretrained(args.target)
