sed -i 's/map_location=device)/map_location=device, weights_only=False)/' sample_factory/learner.py
python -m sample_factory.enjoy --env point_mass --experiment Experiment_01
