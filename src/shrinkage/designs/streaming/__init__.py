"""Rows that are read again at each pass: from memory maps, Parquet files or a Dask cluster.

A `Source` yields raw pieces, a `Reader` turns them into numbers, and a `StreamedDesign` adds up over them.
"""
