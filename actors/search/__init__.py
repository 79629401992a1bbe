"""The actors that search books, and the threads of one user."""
