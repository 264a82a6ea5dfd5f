"""Long tables of many series, read onto one axis of time for forecasts."""
