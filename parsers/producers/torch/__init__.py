"""PyTorch: its process groups, store, checks and Flight Recorder."""
