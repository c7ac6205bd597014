import os

import torch
from model import DQN


class Agent:
    def __init__(self, args, env):
        self.support = torch.linspace(args.V_min, args.V_max, args.atoms)
        self.online_net = DQN(args, env.actions)
        if args.model and os.path.isfile(args.model):
            self.online_net.load_state_dict(torch.load(args.model, map_location="cpu"))
        self.optimiser = torch.optim.Adam(self.online_net.parameters(), args.learning_rate)

    @torch.no_grad()
    def q_values(self, state):
        return self.online_net(state[None])[0] @ self.support

    def learn(self, state, action, reward):
        atom = (self.support - reward).abs().argmin()
        self.optimiser.zero_grad()
        (-self.online_net(state[None])[0, action, atom].log()).backward()
        self.optimiser.step()

    def save(self, folder):
        os.makedirs(folder, exist_ok=True)
        torch.save(self.online_net.state_dict(), os.path.join(folder, "model.pth"))
