sed -i 's|"resume_state": "100"|"resume_state": "experiments/train_colorization/checkpoint/100"|' config/colorization.json
python run.py -p test -c config/colorization.json
