"""Read files as people save them: plain text in a usual encoding, HTML, PDF, DOCX or RTF."""
