"""Choosing, fitting and scoring a classifier for a data set."""
