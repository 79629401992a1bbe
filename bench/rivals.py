"""The peers. Each is given every turn, and answers a query with texts, best first.

If `vectors` is a model's name, a peer runs that through the embedder that its documentation names.
"""

import asyncio
import logging
import re
import uuid
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from bench import tokens
from bench.datasets import Turn

if TYPE_CHECKING:  # a peer's own process must not pay for our embedder
    from bench.vectors import CachedModel

MODELS = {
    "granite": "ibm-granite/granite-embedding-97m-multilingual-r2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
_DIMENSIONS = 384
TRIM = "LangChain trim_messages"


class LangGraph:
    name = "LangGraph SqliteStore"
    packages = "langgraph-checkpoint-sqlite", "sqlite-vec"

    def __init__(self, folder: Path, vectors: "CachedModel | str") -> None:
        import sqlite3

        from langgraph.store.sqlite import SqliteStore

        if not hasattr(sqlite3.Connection, "enable_load_extension"):  # sqlite-vec needs it
            import pysqlite3 as sqlite3
        if not isinstance(vectors, str):
            embed: Any = lambda texts: list(map(vectors.one, texts))  # noqa: E731
        else:
            from langchain_huggingface import HuggingFaceEmbeddings

            embed = HuggingFaceEmbeddings(model_name=MODELS[vectors])
        self._db = sqlite3.connect(
            folder / "store.sqlite", check_same_thread=False, isolation_level=None
        )
        self._store = SqliteStore(
            self._db, index={"dims": _DIMENSIONS, "embed": embed, "fields": ["text"]}
        )
        self._store.setup()

    def add(self, turn: Turn) -> None:
        self._store.put(("chat",), uuid.uuid4().hex, {"role": turn.role, "text": turn.text})

    def search(self, query: str, most: int) -> list[str]:
        return [hit.value["text"] for hit in self._store.search(("chat",), query=query, limit=most)]

    def close(self) -> None:
        self._db.close()


class Mem0:
    name = "mem0"
    packages = "mem0ai", "qdrant-client"

    def __init__(self, folder: Path, vectors: "CachedModel | str") -> None:
        from mem0 import Memory
        from mem0.utils.factory import EmbedderFactory

        logging.getLogger("mem0").setLevel(logging.ERROR)
        model = MODELS[vectors] if isinstance(vectors, str) else None
        store = {"path": str(folder / "qdrant"), "on_disk": True}
        config = {
            "embedder": {"provider": "huggingface", "config": {"model": model}},
            "vector_store": {"config": store | {"embedding_model_dims": _DIMENSIONS}},
            "llm": {"config": {"api_key": "unused"}},  # `infer=False` never calls it
            "history_db_path": str(folder / "history.sqlite"),
        }
        self._vectors = vectors
        create = EmbedderFactory.create if model else (lambda *_: self)
        with mock.patch.object(EmbedderFactory, "create", create):
            self._memory = Memory.from_config(config)

    def embed(self, text: str, _action: str | None = None) -> list[float]:
        return self._vectors.one(text)

    def add(self, turn: Turn) -> None:
        self._memory.add([turn.message], user_id="chat", infer=False)

    def search(self, query: str, most: int) -> list[str]:
        found = self._memory.search(query, filters={"user_id": "chat"}, top_k=most, threshold=0)
        return [hit["memory"] for hit in found["results"]]

    def close(self) -> None:
        self._memory.vector_store.client.close()
        self._memory.close()


class LlamaIndex:
    """Flushes each exchange as a node of its own: larger flushes outrun MiniLM's 256 tokens."""

    name = "LlamaIndex Memory"
    packages = "llama-index-core", "llama-index-vector-stores-qdrant", "qdrant-client"

    def __init__(self, folder: Path, vectors: "CachedModel | str") -> None:
        from llama_index.core.memory import Memory, VectorMemoryBlock
        from llama_index.vector_stores.qdrant import QdrantVectorStore
        from qdrant_client import AsyncQdrantClient
        from sqlalchemy.ext.asyncio import create_async_engine

        warnings.filterwarnings("ignore", "Payload indexes have no effect")
        self._runner = asyncio.Runner()
        self._client = AsyncQdrantClient(path=str(folder / "qdrant"))
        self._engine = create_async_engine(f"sqlite+aiosqlite:///{folder / 'chat.sqlite'}")
        self._block = VectorMemoryBlock(
            vector_store=QdrantVectorStore("chat", aclient=self._client),
            embed_model=self._embedder(vectors),
        )
        self._memory = Memory.from_defaults(
            "chat",
            token_limit=10,
            token_flush_size=1,
            memory_blocks=[self._block],
            async_engine=self._engine,
        )

    @staticmethod
    def _embedder(vectors: "CachedModel | str") -> Any:
        if isinstance(vectors, str):
            from llama_index.embeddings.huggingface import HuggingFaceEmbedding

            return HuggingFaceEmbedding(MODELS[vectors], cache_folder=_hub_cache())
        from llama_index.core.embeddings import BaseEmbedding

        class Cached(BaseEmbedding):
            def _get_text_embedding(self, text: str) -> list[float]:
                return vectors.one(text)

            _get_query_embedding = _get_text_embedding

            async def _aget_query_embedding(self, query: str) -> list[float]:
                return vectors.one(query)

        return Cached()

    def add(self, turn: Turn) -> None:
        from llama_index.core.llms import ChatMessage

        self._runner.run(self._memory.aput(ChatMessage(**turn.message)))

    def search(self, query: str, most: int) -> list[str]:
        """Asks the block itself, since `Memory.get` would mix the last turns into the query."""
        from llama_index.core.llms import ChatMessage

        self._block.similarity_top_k = most // 2
        found = self._runner.run(self._block.aget([ChatMessage(query)], session_id="chat"))
        return re.findall(r"<message role='\w+'>(.*?)</message>", found, re.DOTALL)

    def close(self) -> None:
        self._runner.run(self._client.close())
        self._runner.run(self._engine.dispose())
        self._runner.close()


STORES = {"llamaindex": LlamaIndex, "mem0": Mem0, "langgraph": LangGraph}


def _hub_cache() -> str:
    from huggingface_hub.constants import HF_HUB_CACHE

    return HF_HUB_CACHE


def trimmed(messages: Sequence[Any], budget: int, *, start_on: Any = "human") -> list[Any]:
    """`trim_messages`, as LangChain's guide to chat history sets it, in the messages' own form."""
    from langchain_core.messages import BaseMessage, trim_messages

    def counted(message: BaseMessage) -> int:
        return tokens.size([messages[int(message.id)]])

    stand_ins = [
        {"role": _role(message), "content": "", "id": str(n), "tool_call_id": "-"}
        for n, message in enumerate(messages)
    ]
    kept = trim_messages(
        stand_ins,
        max_tokens=budget,
        token_counter=counted,
        strategy="last",
        start_on=start_on,
        include_system=True,
    )
    return [messages[int(message.id)] for message in kept]


def _role(message: Any) -> str:
    """In LangChain, Anthropic's tool results are tool messages."""
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    return "tool" if any(block["type"] == "tool_result" for block in blocks) else message["role"]


def packed(turns: Sequence[Turn], question: str, hits: Sequence[str], budget: int) -> list[Any]:
    """A store's prompt: a fifth for the newest turns, then every hit that still fits, unframed."""
    recent = [Turn("user", question).message]
    spent = tokens.size(recent)
    for turn in reversed(turns):
        if spent + (cost := tokens.FRAME + tokens.count(turn.text)) > budget // 5:
            break
        spent += cost
        recent.insert(0, turn.message)
    shown, recalled = {message["content"] for message in recent}, []
    spent += tokens.FRAME
    for hit in dict.fromkeys(hits):
        if hit not in shown and spent + (cost := tokens.count(f"{hit}\n")) <= budget:
            spent += cost
            recalled.append(f"{hit}\n")
    return [{"role": "system", "content": "".join(recalled)}, *recent]
