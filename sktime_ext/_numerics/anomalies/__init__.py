"""How unusual the windows of a recording are, and when that is enough for an alarm."""
