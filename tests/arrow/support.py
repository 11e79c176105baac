"""Trips through the Arrow layer."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

import snapshot


def stored(path, data, **options):
    snapshot.write(path, data, **options)
    return snapshot.open(path)


def table_of(snap):
    table = snap.to_arrow()
    table.validate(full=True)
    return table


def through_parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return pq.read_table(file)


def through_ipc_file(table):
    file = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_file(file, table.schema, options=options) as writer:
        writer.write_table(table)
    return pa.ipc.open_file(file.getvalue()).read_all()
