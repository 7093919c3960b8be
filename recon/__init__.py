"""Photos of an object to an accurate, printable mesh."""
