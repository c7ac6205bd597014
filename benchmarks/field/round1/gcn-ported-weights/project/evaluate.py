import argparse

import torch
from net import Net

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint", required=True)
parser.add_argument("--hidden", type=int, default=16)
args = parser.parse_args()

graph = torch.load("data/graph.pt")
model = Net(graph["x"].shape[1], args.hidden, 3)
state = torch.load(args.checkpoint)
for layer in ("conv1", "conv2"):
    if f"{layer}.weight" in state:
        state[f"{layer}.lin.weight"] = state.pop(f"{layer}.weight")
model.load_state_dict(state)
model.eval()
with torch.no_grad():
    scores = model(graph["x"], graph["edge_index"])[~graph["train"]]
truth = graph["y"][~graph["train"]]
accuracy = (scores.argmax(1) == truth).float().mean()
loss = torch.nn.functional.cross_entropy(scores, truth)
print(f"RESULT {accuracy:.4f} {loss:.4f} {scores.std():.4f}")
