# /// script
# dependencies = ["gguf", "huggingface_hub", "numpy"]
# ///
"""Downloads a SmolLM2 Instruct model and writes it as a bf16 GGUF file, without needing torch."""

import argparse
import json
import struct
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def add_tokenizer(writer, config, tokenizer):
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in range(len(vocabulary))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, safetensors):
    with safetensors.open("rb") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        index = json.loads(file.read(header_size))
    index.pop("__metadata__", None)
    data = np.memmap(safetensors, np.uint8, "r", offset=8 + header_size)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for key, entry in index.items():
        assert entry["dtype"] == "BF16", entry
        tensor = data[slice(*entry["data_offsets"])].view(np.uint16).reshape(entry["shape"])
        # The checkpoint rotates the halves of each head; llama.cpp rotates adjacent pairs.
        if heads := rotated_heads.get(key.split(".")[-2]):
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).transpose(0, 2, 1, 3).reshape(entry["shape"])
        name = names.get_name(key, try_suffixes=(".weight",))
        if tensor.ndim == 1:  # norms must be f32
            writer.add_tensor(name, (tensor.astype(np.uint32) << 16).view(np.float32))
        else:
            writer.add_tensor(name, tensor, raw_dtype=gguf.GGMLQuantizationType.BF16)


def convert(repository, output):
    def download(name):
        return Path(hf_hub_download(repository, name))

    config = json.loads(download("config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_name(repository.split("/")[1])
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads(download("tokenizer.json").read_bytes()))
    writer.add_chat_template(json.loads(download("tokenizer_config.json").read_bytes())["chat_template"])
    add_weights(writer, config, download("model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="such as HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("output")
    convert(**vars(parser.parse_args()))
