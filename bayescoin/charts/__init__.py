"""The numbers that each picture shows."""
