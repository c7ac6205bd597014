import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self, num_chars, hp):
        super().__init__()
        self.embedding = nn.Embedding(num_chars, hp.tts_embed_dims)
        self.pre_net = nn.Sequential(
            nn.Linear(hp.tts_embed_dims, hp.tts_encoder_dims), nn.ReLU(), nn.Dropout(hp.tts_dropout)
        )

    def forward(self, chars):
        return self.pre_net(self.embedding(chars))


class Tacotron(nn.Module):
    def __init__(self, num_chars, hp):
        super().__init__()
        self.encoder = Encoder(num_chars, hp)
        self.decoder = nn.GRU(hp.tts_encoder_dims + hp.speaker_embedding_size, hp.tts_decoder_dims)
        self.mel_proj = nn.Linear(hp.tts_decoder_dims, hp.num_mels)
        self.register_buffer("step", torch.zeros(1, dtype=torch.long))

    def forward(self, chars, speaker):
        memory = torch.cat([self.encoder(chars), speaker.expand(len(chars), -1)], 1)
        return self.mel_proj(self.decoder(memory.repeat_interleave(2, 0))[0])

    def load(self, path):
        self.load_state_dict(torch.load(path, map_location="cpu")["model_state"], strict=False)

    def save(self, path, optimizer):
        torch.save(
            {"model_state": self.state_dict(), "optimizer_state": optimizer.state_dict()}, path
        )
