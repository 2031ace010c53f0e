"""Events, the campaign file, the fold and the voters' arithmetic. No I/O and no clock."""
