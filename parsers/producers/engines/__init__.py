"""Inference engines, and their hang detectors."""
