"""The names under which contenders appear in goals, results and tables."""

OURS = "snapshot"

ARRAY_RECORD = "ArrayRecord"
HUGGING_FACE = "Hugging Face"
IPC = "Arrow IPC"
LANCE = "Lance"
LITDATA = "litdata"
MOSAIC = "Mosaic streaming"
PARQUET = "Parquet"
TENSORFLOW = "TensorFlow"
VORTEX = "Vortex"
PEERS = (ARRAY_RECORD, HUGGING_FACE, IPC, LANCE, LITDATA, MOSAIC, PARQUET, TENSORFLOW, VORTEX)

BARE_READ = "bare read"
BARE_ZSTD = "bare zstd"
FLOOR = "floor"
IN_MEMORY = "in memory"
COPY, UNSYNCED_COPY = "a synced copy", "a copy without sync"
FROM_MEMORY = "writing the same records from memory"
MEMCPY = "memcpy"
NUMPY = "numpy"

# Lines that compare the library with itself.
USUAL, TENFOLD = "usual size", "ten times the size"
IN_ORDER, BLOCK_SHUFFLE, FULL_SHUFFLE = "in order", "block shuffle", "global shuffle"
TWO_ROWS, WHOLE_TENSOR = "two rows", "all of it"
READ_THEN_WRITE = "read, then write"
TWO_PROCESSES, ONE_PROCESS = "two processes", "one process"
