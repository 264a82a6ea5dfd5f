"""Times, lengths of time, zones and holidays."""
