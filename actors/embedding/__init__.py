"""The embedder pool. Every failure of an embedder is contained here."""
