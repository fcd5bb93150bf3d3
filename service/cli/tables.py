"""Commands that fit and apply offline estimators."""
