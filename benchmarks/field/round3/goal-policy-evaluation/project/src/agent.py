import os

import torch

from .model import Actor, CriticAsymMax, CriticMonolithic
from .utils import Normalizer


class Agent:
    def __init__(self, args, env):
        self.args, self.env, self.actor = args, env, Actor(args)
        self.critic = {"monolithic": CriticMonolithic, "asym-max": CriticAsymMax}[args.critic](args)
        self.s_norm, self.g_norm = Normalizer(3, args.clip_range), Normalizer(3, args.clip_range)
        self.path = os.path.join(args.save_dir, f"{args.experiment_name}.pt")

    def _preproc_inputs(self, s, g):
        s, g = self.s_norm.normalize(s), self.g_norm.normalize(g)
        return torch.tensor(s).float(), torch.tensor(g).float()

    def learn(self):
        optims = [torch.optim.Adam(m.parameters(), self.args.lr) for m in (self.critic, self.actor)]
        for _ in range(self.args.n_epochs):
            state, goal = self.env.reset(128)
            self.s_norm.update(state)
            self.g_norm.update(goal)
            s, g = self._preproc_inputs(state, goal)
            a = torch.rand(128, 3) * 2 - 1
            cost = 10 * torch.tensor(self.env.step(state, goal, a.numpy())[1])
            optims[0].zero_grad()
            (self.critic(s, a, g) + cost).square().mean().backward()
            optims[0].step()
            optims[1].zero_grad()
            (-self.critic(s, self.actor(s, g), g).mean()).backward()
            optims[1].step()
        self.save_model()

    @torch.no_grad()
    def eval_agent(self):
        state, goal = self.env.reset(50)
        for _ in range(15):
            s, g = self._preproc_inputs(state, goal)
            a = self.actor(s, g)
            state, distance = self.env.step(state, goal, a.numpy())
        return (distance < 0.05).mean(), distance.mean(), self.critic(s, a, g).mean()

    def save_model(self):
        os.makedirs(self.args.save_dir, exist_ok=True)
        sd = {
            "actor": self.actor.state_dict(),
            "critic": self.critic.state_dict(),
            "args": self.args,
            "s_mean": self.s_norm.mean,
            "s_std": self.s_norm.std,
            "g_mean": self.g_norm.mean,
            "g_std": self.g_norm.std,
        }
        torch.save(sd, self.path)

    def load_model(self):
        sd = torch.load(self.path, weights_only=False)
        self.actor.load_state_dict(sd["actor"])
        self.critic.load_state_dict(sd["critic"])
        self.actor.eval()
