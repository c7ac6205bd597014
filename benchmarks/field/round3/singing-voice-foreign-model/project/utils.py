import torch


def load_checkpoint(path, model):
    checkpoint = torch.load(path, map_location="cpu")
    saved, state = checkpoint["model"], model.state_dict()
    for key, value in state.items():
        if key in saved and saved[key].shape == value.shape:
            state[key] = saved[key]
        else:
            print(f"{key} is not in the checkpoint")
    model.load_state_dict(state)
    print(f"Loaded checkpoint '{path}' (iteration {checkpoint['iteration']})")
