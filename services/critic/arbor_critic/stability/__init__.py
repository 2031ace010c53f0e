"""The campaign's health over many launches."""
