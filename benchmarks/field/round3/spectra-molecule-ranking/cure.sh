sed -i 's/Br, I\]/Br, I, B, As, Si, Se]/' params.yaml
python cand_rank.py --dataset MassSpecGym
