import gymnasium as gym
import numpy as np

CLIMATES = {"hot": 29, "mixed": 16, "cool": 7}


class Zone(gym.Env):
    observation_space = gym.spaces.Box(-1e5, 1e5, (4,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, climate):
        self.average = CLIMATES[climate]

    def observe(self):
        return np.float32([self.hour % 24, self.outside, self.inside, self.watts])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.outside = self.average + self.np_random.normal(0, 8)
        self.hour, self.inside, self.watts = 0, self.np_random.normal(21, 3), 0
        return self.observe(), {}

    def step(self, action):
        self.hour += 1
        self.outside += self.np_random.normal()
        self.inside += 0.15 * (self.outside - self.inside) + 3 * action[0]
        self.watts = 5000 * abs(action[0])
        reward = -abs(self.inside - 22) - self.watts / 1e4
        return self.observe(), float(reward), False, self.hour == 48, {}


def make(conf):
    env = Zone(conf["climate"])
    for name in conf["wrappers"]:
        env = getattr(gym.wrappers, name)(env)
    return env
