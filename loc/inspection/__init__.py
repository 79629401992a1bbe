"""Show people what the model saw: replay the records of a thread's prompts."""
