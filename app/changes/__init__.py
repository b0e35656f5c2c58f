"""What changed since a good run. Each job leaves a small `Profile`, so no log is read twice to compare them."""

from app.changes.comparing import compared
from app.changes.profile import Printed, Profile, Value

__all__ = ["Printed", "Profile", "Value", "compared"]
