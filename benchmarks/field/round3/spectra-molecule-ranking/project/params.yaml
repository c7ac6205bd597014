element_list: [H, C, O, N, P, S, Cl, F, Br, I]
atom_feature: full
gnn_channels: [16, 32]
final_embedding_dim: 12
mz_bins: 24
contr_temp: 0.1
contr_lr: 0.01
num_epoch_contr: 25
pretrained_mol_enc_model: pretrained_mol_enc_model.pt
pretrained_spec_enc_model: pretrained_spec_enc_model.pt
