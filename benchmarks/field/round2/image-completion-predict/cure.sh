sed -i 's/^model.load_state_dict(.*/&\nmodel.eval()/' predict.py
python predict.py results/model_cn results/config.json images/test.png out.png
