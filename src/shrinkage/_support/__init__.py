"""What every layer uses: checks of arguments and arrays, threads, memory, progress and atomic writing."""
