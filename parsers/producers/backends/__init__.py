"""Communication libraries other than NCCL and Gloo, and the frameworks that watch for stalls."""
