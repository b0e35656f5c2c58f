"""The fast path: reads every byte in native code, and hands Python only the lines that matter."""

from parsers.scan.scanner import LogSize, Reading, Scan, scan

__all__ = ["LogSize", "Reading", "Scan", "scan"]
