import torch

GAMES = {"pong": 6, "breakout": 4, "space_invaders": 6, "seaquest": 18}


class Env:
    """Move a paddle under a ball, seen as stacked 84 x 84 frames."""

    def __init__(self, args):
        self.actions, self.window = GAMES[args.game], args.history_length
        self.rng = torch.Generator().manual_seed(args.seed)

    def reset(self):
        self.ball = int(torch.randint(80, (), generator=self.rng))
        state = torch.rand(self.window, 84, 84, generator=self.rng) * 0.1
        state[:, :, self.ball : self.ball + 4] = 1
        return state

    def step(self, action):
        reward = 1.0 if action == self.ball * self.actions // 80 else -1.0
        return self.reset(), reward
