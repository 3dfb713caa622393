"""The command line, and the reading and writing of data files."""
