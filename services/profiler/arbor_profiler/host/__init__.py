"""This machine: its devices, their locks and sensors, and its ports."""
