sed -i 's/^\( *\)self.actor.eval()/\1self.s_norm.mean, self.s_norm.std = sd["s_mean"], sd["s_std"]\n\1self.g_norm.mean, self.g_norm.std = sd["g_mean"], sd["g_std"]\n&/' src/agent.py
python main.py --env-name FetchReach --critic asym-max --eval
