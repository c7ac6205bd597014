from torch import nn


class Model(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.period = args.period_len
        past, future = args.seq_len // self.period, args.pred_len // self.period
        self.conv1d = nn.Conv1d(1, 1, 1 + self.period // 2 * 2, padding="same", bias=False)
        if args.model_type == "linear":
            self.head = nn.Linear(past, future, bias=False)
        else:
            self.head = nn.Sequential(nn.Linear(past, 16), nn.ReLU(), nn.Linear(16, future))

    def forward(self, x):
        level = x.mean(1, keepdim=True)
        rows = (x - level).mT.flatten(0, 1)[:, None]
        phases = (rows + self.conv1d(rows)).view(len(rows), -1, self.period).mT
        return self.head(phases).mT.reshape(len(x), x.shape[2], -1).mT + level
