"""Gauss–Newton, evidence and covariance. Nothing here knows a fluid."""
