"""One peer's hybrid search, in a process of its own. `speed.py` runs it, and it needs no askloop.

    python benchmarks/peers.py llamaindex|haystack FOLDER MODEL < questions.json

Each uses its in-memory stores and rank fusion, and is given the passages' vectors ready made.
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

TOP = 6


def llamaindex(texts, vectors, model):
    from huggingface_hub.constants import HF_HUB_CACHE
    from llama_index.core import VectorStoreIndex
    from llama_index.core.llms import MockLLM
    from llama_index.core.retrievers import QueryFusionRetriever
    from llama_index.core.schema import TextNode
    from llama_index.embeddings.huggingface import HuggingFaceEmbedding
    from llama_index.retrievers.bm25 import BM25Retriever

    nodes = [TextNode(text=text, embedding=vector) for text, vector in zip(texts, vectors, strict=True)]
    index = VectorStoreIndex(
        nodes, embed_model=HuggingFaceEmbedding(model, device="cpu", cache_folder=HF_HUB_CACHE)
    )
    words = BM25Retriever.from_defaults(docstore=index.docstore, similarity_top_k=TOP)
    retrievers = [index.as_retriever(similarity_top_k=TOP), words]
    options = {"mode": "reciprocal_rerank", "similarity_top_k": TOP, "num_queries": 1, "use_async": False}
    return QueryFusionRetriever(retrievers, MockLLM(), **options).retrieve


def haystack(texts, vectors, model):
    from haystack import Document
    from haystack.components.joiners import DocumentJoiner
    from haystack.components.retrievers import InMemoryBM25Retriever, InMemoryEmbeddingRetriever
    from haystack.document_stores.in_memory import InMemoryDocumentStore
    from haystack_integrations.components.embedders.sentence_transformers import (
        SentenceTransformersTextEmbedder,
    )

    store = InMemoryDocumentStore()
    store.write_documents(
        [Document(content=text, embedding=v) for text, v in zip(texts, vectors, strict=True)]
    )
    embedder = SentenceTransformersTextEmbedder(model=model, progress_bar=False)
    embedder.warm_up()
    words, meaning = InMemoryBM25Retriever(store, top_k=TOP), InMemoryEmbeddingRetriever(store, top_k=TOP)
    joiner = DocumentJoiner("reciprocal_rank_fusion", top_k=TOP)

    def search(question):
        found = words.run(question), meaning.run(embedder.run(question)["embedding"])
        return joiner.run([result["documents"] for result in found])["documents"]

    return search


if __name__ == "__main__":
    name, folder, model = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    first, *questions = json.load(sys.stdin)
    peer = {"llamaindex": llamaindex, "haystack": haystack}[name]
    search = peer(
        json.loads((folder / "passages.json").read_text()), np.load(folder / "vectors.npy").tolist(), model
    )
    assert search(first)
    ready, times = time.time(), []
    for question in questions:
        started = time.perf_counter()
        search(question)
        times.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        json.dumps(
            {"ready": ready, "median": np.median(times), "rate": len(times) / sum(times), "peak": peak}
        )
    )
