"""What a forecast is made of: effects of known columns, smoothers, features and quantiles."""
