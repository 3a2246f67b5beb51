"""A question set is a folder of two files.

corpus.jsonl has {"id", "title", "text"}, and queries.jsonl has {"text", "relevant": [id, ...]}.
"""

import json


def read_jsonl(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def load(folder):
    """Its documents, and those of its questions that one of them answers."""
    return read_jsonl(folder / "corpus.jsonl"), [
        q for q in read_jsonl(folder / "queries.jsonl") if q["relevant"]
    ]


def write_corpus(path, documents):
    path.write_text("".join(json.dumps(document) + "\n" for document in documents), encoding="utf-8")
    return path


def is_right(hits, question):
    return bool(hits) and hits[0].document in question["relevant"]
