sed -i 's/text_to_sequence(sentence, .*/cleaned_text_to_sequence(sentence)/; s/, text_to_sequence$/, cleaned_text_to_sequence/' inference.py
python inference.py
