"""From files, tables and arrays to tidy columns in SI, and back to a file."""

from flowmend.readings.read import Points, Readings, read_points, read_readings
from flowmend.readings.write import write_table

__all__ = ["Points", "Readings", "read_points", "read_readings", "write_table"]
