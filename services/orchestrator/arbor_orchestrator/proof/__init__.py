"""Whether it is a gain: calibration, confirmation and the final comparison."""
