import argparse

from optimization.image_editor import ImageEditor

parser = argparse.ArgumentParser()
parser.add_argument("--model_path", required=True)
parser.add_argument("--model_output_size", type=int, default=32)
parser.add_argument("--timestep_respacing", type=int, default=4)
parser.add_argument("--seed", type=int, default=404)
image = ImageEditor(parser.parse_args()).sample()
print("RESULT", *(f"{channel.norm():.4f}" for channel in image[0]))
