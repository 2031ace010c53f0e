"""Running on one machine: the home's broker, a campaign's services, the outside programs and the demo."""
