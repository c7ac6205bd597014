from darts.models import BlockModel
from sales import series

model = BlockModel.load_from_checkpoint("monthly_sales")
print("RESULT", *(f"{value:.4f}" for value in model.predict(4, series)))
