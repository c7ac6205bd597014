python ppo.py --evaluate --no-capture-video --env-id Bimanual_Allegro_Cube --checkpoint runs/Bimanual_Allegro_Cube__ppo__1__1717740309/final_ckpt.pt
