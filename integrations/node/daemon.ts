// Where `library-of-context serve` listens, and the token that it wrote beside its database.
import { readFileSync } from "node:fs";

const {
  LIBRARY_OF_CONTEXT_DAEMON_URL = "http://127.0.0.1:8765",
  LIBRARY_OF_CONTEXT_DAEMON_TOKEN_FILE = "data/library-of-context.sqlite.daemon-token",
} = process.env;

export const url = LIBRARY_OF_CONTEXT_DAEMON_URL;
export const token = readFileSync(LIBRARY_OF_CONTEXT_DAEMON_TOKEN_FILE, "utf8").trim();
