LR=1e-4
python finetune.py --model_name_or_path chatglm3-6b --train_file formatted_data/advertise_gen.jsonl \
    --output_dir output/advertise_gen_ft --max_steps 20 --learning_rate $LR
