"""What lies beneath a job: Python, CUDA, the host and its kernel."""
