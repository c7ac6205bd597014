sed -i 's/^\( *\)forecast = self.model(.*/&\n\1forecast = data.inverse_transform(forecast)/' exp/exp_main.py
python run_longExp.py --is_training 0 --do_predict --model_id load_48_12
