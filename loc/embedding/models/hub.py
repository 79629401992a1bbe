"""Fetch a model's files from Hugging Face, once."""


def hub_file(repository: str, revision: str, name: str) -> str:
    """The file's path on disk. `revision` is a commit, so every machine gets the same vectors."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return cached
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    # With no network this fails at once. The download would retry, aloud, for half a minute.
    get_hf_file_metadata(hf_hub_url(repository, name, revision=revision))
    return hf_hub_download(repository, name, revision=revision)
