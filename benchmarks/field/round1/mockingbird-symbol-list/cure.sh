sed -i -e '/^_characters/d' -e 's/^# _characters/_characters/' synthesizer/utils/symbols.py
python gen_voice.py --text "ni3 hao3 shi4 jie4"
