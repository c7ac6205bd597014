sed -i 's/actions = policy(obs)/actions = policy(runner.obs_normalizer(obs))/' train_rsl_rl.py
python train_rsl_rl.py --env_name CartBalance --play_only --load_run_name CartBalance-first
