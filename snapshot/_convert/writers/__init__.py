"""The formats that a conversion writes."""

FILE_FORMATS = ("parquet", "arrow", "jsonl")
FORMATS = ("snapshot", "tensorflow", *FILE_FORMATS)
