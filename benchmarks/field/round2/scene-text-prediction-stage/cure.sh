python demo.py --FeatureExtraction ResNet --SequenceModeling BiLSTM --Prediction CTC --image_folder demo_image --saved_model saved_models/ResNet-BiLSTM-CTC-Seed1111/best_accuracy.pth
