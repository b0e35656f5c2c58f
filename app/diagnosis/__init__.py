"""From documents to a `Report`: builds the job, analyses each run, and puts its causes into words."""

from app.diagnosis.pipeline import Context, Diagnosis, diagnose, diagnose_paths

__all__ = ["Context", "Diagnosis", "diagnose", "diagnose_paths"]
