"""NCCL: its INFO and WARN lines, and its RAS reports."""
