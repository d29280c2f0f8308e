"""PyTorch modules. Only `settings` can be imported without PyTorch."""
