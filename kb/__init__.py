"""The knowledge base: read, split, embed, index, search, learn, answer."""
