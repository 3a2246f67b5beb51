"""Exports a sentence-transformers model to int8 ONNX, and checks it against the original.

It runs once, as a process of its own, so that torch never enters the caller's:

    python -m askloop.kb.embed.export MODEL FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from askloop.kb.embed.model import PROBES
from askloop.kb.embed.original import OriginalModel
from askloop.kb.embed.runtime import ExportedModel

LEAST_COSINE = 0.99


class Encoder(torch.nn.Module):
    """One unpadded text, from its token vectors to its unit vector. The token table stays outside."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.transformer = model[0].auto_model
        self.transformer.set_attn_implementation("eager")
        self.rest = torch.nn.ModuleList(list(model)[1:])

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        states = self.transformer(inputs_embeds=tokens).last_hidden_state
        features = {
            "token_embeddings": states,
            "attention_mask": torch.ones(states.shape[:2], dtype=torch.long),
        }
        for module in self.rest:
            features = module(features)
        return torch.nn.functional.normalize(features["sentence_embedding"])


def export(original: OriginalModel, folder: Path) -> float:
    """Write the model's files. Returns the lowest cosine between its vectors and the original's."""
    model: Any = original.model
    texts = [*PROBES, " ".join(PROBES), " ".join(PROBES * 8)]
    expected = np.concatenate([original.questions(texts), original.passages(texts)])

    tokenizer = model.tokenizer.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(model.max_seq_length)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    prompts = {role: model.prompts.get(role) or "" for role in ("query", "document")}
    (folder / "export.json").write_text(json.dumps({"prompts": prompts}), encoding="utf-8")
    table = model[0].auto_model.get_input_embeddings().weight.detach()
    np.save(folder / "tokens.npy", table.numpy().astype(np.float16))

    example = table[None, :200].clone()
    shapes = ({1: torch.export.Dim.DYNAMIC},)
    program = torch.onnx.export(Encoder(model).eval(), (example,), dynamic_shapes=shapes, opset_version=23)
    assert program
    # Processors without VNNI overflow on full 8-bit weights, and pass with 7.
    for reduce_range in (False, True):
        quantise(program.model_proto, folder / "model.onnx", reduce_range)
        exported = ExportedModel(folder)
        found = np.concatenate([exported.questions(texts), exported.passages(texts)])
        cosine = float((found * expected).sum(axis=1).min())
        if cosine >= LEAST_COSINE:
            break
    return cosine


def quantise(graph: onnx.ModelProto, path: Path, reduce_range: bool) -> None:
    # Imported after `runtime`, which turns telemetry off.
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # The input of each MLP's narrowing matrix has outliers that one scale cannot hold. Those matrices
    # get a scale for each block of 128 values, which is slower.
    narrowing = {w.name for w in graph.graph.initializer if len(w.dims) == 2 and w.dims[0] > w.dims[1]}
    blockwise = [n.name for n in graph.graph.node if n.op_type == "MatMul" and n.input[1] in narrowing]
    quantize_dynamic(
        graph,
        path,
        op_types_to_quantize=["MatMul"],
        nodes_to_exclude=blockwise,
        per_channel=True,
        reduce_range=reduce_range,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    quantiser = MatMulNBitsQuantizer(
        onnx.load(path), bits=8, block_size=128, is_symmetric=True, accuracy_level=4
    )
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def main(name: str, folder: Path) -> None:
    try:
        original = OriginalModel(name, "cpu")
    except (OSError, ValueError) as error:
        sys.exit(" ".join(str(error).split()))
    try:
        cosine = export(original, folder)
        failure = "" if cosine >= LEAST_COSINE else f"its export reached a cosine of only {cosine:.3f}"
    except (OSError, MemoryError):
        raise  # the machine's fault, so the next run tries again
    except Exception as error:
        failure = f"it cannot be exported ({type(error).__name__})"
    if failure:
        for path in folder.iterdir():
            path.unlink()
        (folder / "failure.txt").write_text(failure, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
