TEMPLATES = {
    "vicuna": "USER: {} ASSISTANT:",
    "koala": "A CONVERSATION: USER: {} GPT:",
    "dolly": "### Instruction:\n{}\n### Response:\n",
    "plain": "Human: {}\nAssistant:",
}


def template_for(model_path):
    return next((name for name in TEMPLATES if name in model_path.lower()), "plain")
