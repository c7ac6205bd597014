from types import SimpleNamespace

hparams = SimpleNamespace(
    num_mels=20,
    tts_embed_dims=24,
    tts_encoder_dims=16,
    tts_decoder_dims=32,
    speaker_embedding_size=8,
    tts_dropout=0.5,
)
