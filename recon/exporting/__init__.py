"""Files for printers and screens."""
