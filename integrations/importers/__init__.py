"""The records that hosts keep of their conversations. `reading.py` reads a file of any kind."""
