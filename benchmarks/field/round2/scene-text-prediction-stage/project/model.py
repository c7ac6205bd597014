import torch
from torch import nn


class Residual(nn.Sequential):
    def forward(self, x):
        return (x + super().forward(x)).relu()


class Attention(nn.Module):
    def __init__(self, width, hidden, num_class):
        super().__init__()
        self.query = nn.Linear(hidden, width)
        self.attention_cell = nn.GRUCell(width, hidden)
        self.generator = nn.Linear(hidden, num_class)

    def forward(self, columns):
        state, steps = columns.new_zeros(len(columns), self.query.in_features), []
        for _ in range(columns.shape[1]):
            weights = (columns @ self.query(state)[..., None]).softmax(1)
            state = self.attention_cell((weights * columns).sum(1), state)
            steps.append(self.generator(state))
        return torch.stack(steps, 1)


class Model(nn.Module):
    def __init__(self, opt):
        super().__init__()
        width = opt.output_channel
        stage = {"VGG": nn.Sequential, "ResNet": Residual}[opt.FeatureExtraction]
        tail = nn.BatchNorm2d(width) if stage is Residual else nn.ReLU()
        self.FeatureExtraction = nn.Sequential(
            nn.Conv2d(1, width, 4, 4), nn.ReLU(), stage(nn.Conv2d(width, width, 3, padding=1), tail)
        )
        self.SequenceModeling = None
        if opt.SequenceModeling == "BiLSTM":
            self.SequenceModeling = nn.LSTM(
                width, opt.hidden_size, bidirectional=True, batch_first=True
            )
            width = 2 * opt.hidden_size
        if opt.Prediction == "CTC":
            self.Prediction = nn.Linear(width, len(opt.character) + 1)
        elif opt.Prediction == "Attn":
            self.Prediction = Attention(width, opt.hidden_size, len(opt.character) + 2)
        else:
            raise ValueError(f"Unknown prediction stage {opt.Prediction}")

    def forward(self, image):
        columns = self.FeatureExtraction(image).mean(2).mT
        if self.SequenceModeling:
            columns, _ = self.SequenceModeling(columns)
        return self.Prediction(columns).log_softmax(-1)
