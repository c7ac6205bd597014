import numpy as np

CENTRES = {"FetchReach": [1.34, 0.75, 0.53], "FetchPush": [1.3, 0.7, 0.42]}


class Env:
    def __init__(self, name, rng):
        self.centre, self.rng = np.array(CENTRES[name]), rng

    def reset(self, count):
        return self.centre + self.rng.uniform(-0.15, 0.15, (2, count, 3))

    def step(self, state, goal, action):
        state = state + 0.05 * action
        return state, np.linalg.norm(state - goal, axis=1)


class Normalizer:
    def __init__(self, size, clip_range):
        self.mean, self.std = np.zeros(size, np.float32), np.ones(size, np.float32)
        self.clip_range, self.seen = clip_range, []

    def update(self, values):
        self.seen.append(values)
        seen = np.concatenate(self.seen)
        self.mean, self.std = seen.mean(0), np.maximum(seen.std(0), 0.01)

    def normalize(self, values):
        return np.clip((values - self.mean) / self.std, -self.clip_range, self.clip_range)
