"""Read files as people save them: documents, spreadsheets, slides, web pages and plain text."""
