sed -i 's/"CHI_OTHER", "misc"/"CHI_OTHER"/' ogb/utils/features.py
python tuning_dta.py --dataset kiba --input_model_file checkpoints/GEOM.pth
