"""The store in a PostgreSQL database, which any number of machines may share.

`schema.sql` lays out the tables, `committing.py` says how writes take their locks and survive a
lost connection, and `connections.py` how the server is reached. The rest are statements.
"""
