"""The formats in which tools exchange graphs and tables. A library reads each file in one task."""
