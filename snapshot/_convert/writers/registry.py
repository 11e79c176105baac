"""The formats of targets, by the names that callers give."""

from snapshot._convert.writers import csv, hugging_face, ipc, jsonl, numpy_files, parquet, tfrecord

FILE_FORMATS = {
    "parquet": parquet.FORMAT,
    "arrow": ipc.FORMAT,
    "jsonl": jsonl.FORMAT,
    "huggingface": hugging_face.FORMAT,
    "tfrecord": tfrecord.FORMAT,
    "csv": csv.FORMAT,
    "npy": numpy_files.NPY,
    "npz": numpy_files.NPZ,
}
FORMATS = ("snapshot", "tensorflow", *FILE_FORMATS)
