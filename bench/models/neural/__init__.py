"""Neural networks. PyTorch is imported only to fit one."""
