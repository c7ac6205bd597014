import torch
from darts.models import BlockModel
from sales import series

torch.manual_seed(0)
BlockModel(input_chunk_length=18, model_name="monthly_sales").fit(series, epochs=25)
