sed -i 's/= state.pop(f"{layer}.weight")/&.t()/' evaluate.py
python evaluate.py --checkpoint runs/gcn.pt
