"""Saves a model from the hub as ONNX in 8 bits, the form of the default encoder, to compare the two.

It runs without whoknows, and needs torch, transformers, onnx and onnxruntime.
"""

import argparse
import json
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from transformers import AutoModel


class ByName(torch.nn.Module):
    """The exporter passes every argument by its place, which some models refuse."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="as owner/model")
parser.add_argument("folder", type=Path)
parser.add_argument("--prefix", help="what the model's card says to put before each text")
given = parser.parse_args()

snapshot_download(given.model, local_dir=given.folder, allow_patterns=["*.json", "*.txt", "*.safetensors"])
whole, quantized = given.folder / "onnx/model.onnx", given.folder / "onnx/model_quantized.onnx"
whole.parent.mkdir(exist_ok=True)
model = AutoModel.from_pretrained(given.folder, attn_implementation="eager", add_pooling_layer=False).eval()
ids = torch.tensor([[101, 2000, 2001, 102]])
inputs, outputs = ["input_ids", "attention_mask"], ["last_hidden_state"]
torch.onnx.export(
    ByName(model).eval(),
    (ids, torch.ones_like(ids)),
    whole,
    input_names=inputs,
    output_names=outputs,
    dynamic_axes={name: {0: "batch", 1: "tokens"} for name in (*inputs, *outputs)},
    dynamo=False,
    opset_version=17,
)
quantize_dynamic(whole, quantized, weight_type=QuantType.QInt8, per_channel=True, reduce_range=True)
if given.prefix:
    settings = {"prompts": {"query": given.prefix}, "default_prompt_name": "query"}
    (given.folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
