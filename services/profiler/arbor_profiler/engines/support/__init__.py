"""What the adapters are built from: readers of help texts and model files, and ways to call an engine."""
