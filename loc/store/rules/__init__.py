"""What each write means, for every database.

A rule is given a database's statements, `sql`, and a connection in a transaction, `db`. It locks
threads first, then users, then books, so that two writes never deadlock.
"""
