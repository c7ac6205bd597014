sed -i 's/^\( *\)saved = torch.load.*/&\n\1saved = saved.get("model_state_dict", saved)/' models/model_factory.py
sed -i 's/^optimizer = .*/&\noptimizer.load_state_dict(torch.load(cfg["restore_from"])["optimizer_state_dict"])/' train.py
python train.py dataset=cub restore_from=checkpoints/CUB/model_60.pth num_steps=5
