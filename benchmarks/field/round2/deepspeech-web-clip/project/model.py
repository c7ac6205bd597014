import torch
from torch import nn

RNNS = {"gru": nn.GRU, "lstm": nn.LSTM, "rnn": nn.RNN}


class DeepSpeech(nn.Module):
    def __init__(self, labels, audio_conf, rnn_type, hidden_size):
        super().__init__()
        self.labels, self.audio_conf = labels, audio_conf
        bins = int(audio_conf["sample_rate"] * audio_conf["window_size"]) // 2 + 1
        self.conv = nn.Sequential(
            nn.Conv1d(bins, hidden_size, 3, 2, 1), nn.BatchNorm1d(hidden_size), nn.Hardtanh(0, 20)
        )
        self.rnn = RNNS[rnn_type](hidden_size, hidden_size, bidirectional=True)
        self.fc = nn.Linear(2 * hidden_size, len(labels))

    def forward(self, spect):
        return self.fc(self.rnn(self.conv(spect).permute(2, 0, 1))[0]).log_softmax(-1)

    @classmethod
    def load_model(cls, path):
        package = torch.load(path, map_location="cpu")
        model = cls(
            package["labels"], package["audio_conf"], package["rnn_type"], package["hidden_size"]
        )
        model.load_state_dict(package["state_dict"])
        return model
