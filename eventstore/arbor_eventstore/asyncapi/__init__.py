"""The protocol as documents for programs in other languages, generated from the code that speaks it."""
