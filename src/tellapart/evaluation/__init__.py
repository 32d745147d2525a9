"""Folds, measures, intervals, calibration and decisions."""
