"""Converts SmolLM2-135M-Instruct to GGUF: a real, very weak model for the llama.cpp test."""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - teaches NumPy the checkpoint's bfloat16
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
SHAPE = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "rope_freq_base": "rope_theta",
    "layer_norm_rms_eps": "rms_norm_eps",
}


def add_vocabulary(writer: Any, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def add_weights(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    head = config["hidden_size"] // config["num_attention_heads"]
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The checkpoint rotates each head's halves against each other; llama.cpp, adjacent rows.
            order = [
                row - row % head + row % head // 2 + row % 2 * head // 2 for row in range(weight.shape[0])
            ]
            weight = weight[order]
        precision = "float16" if weight.ndim > 1 else "float32"
        writer.add_tensor(names.get_name(name.removesuffix(".weight")) + ".weight", weight.astype(precision))


def convert(target: Path) -> None:
    downloaded = [hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name) for name in FILES]
    folder = Path(downloaded[0]).parent
    config = json.loads((folder / "config.json").read_text())
    draft = target.with_suffix(".part")
    writer = gguf.GGUFWriter(draft, "llama")
    for field, key in SHAPE.items():
        getattr(writer, f"add_{field}")(config[key])
    add_vocabulary(writer, folder)
    add_weights(writer, folder, config)
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    draft.rename(target)


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
