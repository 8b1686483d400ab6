"""What stands in the city, and where."""
