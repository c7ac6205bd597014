sed -i 's/"32,16,8"/"16,8"/' optimization/image_editor.py
python main.py --model_path checkpoints/cluster_3/model200000.pt
