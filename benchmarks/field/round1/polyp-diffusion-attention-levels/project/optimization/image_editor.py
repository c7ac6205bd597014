import torch
from guided_diffusion.script_util import model_defaults
from guided_diffusion.unet import UNetModel


class ImageEditor:
    def __init__(self, args):
        self.args = args
        self.model_config = model_defaults()
        self.model_config.update(
            {
                "attention_resolutions": "32,16,8",
                "image_size": args.model_output_size,
                "learn_sigma": True,
                "num_channels": 8,
            }
        )
        self.model = UNetModel(**self.model_config)
        self.model.load_state_dict(torch.load(args.model_path, map_location="cpu"))
        self.model.requires_grad_(False).eval()

    def sample(self):
        size, steps = self.args.model_output_size, self.args.timestep_respacing
        x = torch.randn(1, 4, size, size, generator=torch.Generator().manual_seed(self.args.seed))
        for step in range(steps, 0, -1):
            x = x - self.model(x, step / steps)[:, :4] / steps
        return x
