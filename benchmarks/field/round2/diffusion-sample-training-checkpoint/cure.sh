python convert_for_inference.py model_00000012.pth
python sample.py --checkpoint model_00000012.safetensors --config configs/config_mnist.json -n 4
