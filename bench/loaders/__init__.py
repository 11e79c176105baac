"""Programs that time loaders. Each runs in an environment that has PyTorch, and prints JSON."""
