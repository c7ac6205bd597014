"""Rules about strides and storages."""
