"""Reading delimited text and the published graph formats."""
