"""A Whisper model by its name or folder.

faster-whisper reads CTranslate2's format. Whisper's own weights are converted here, once, since
CTranslate2's converter needs PyTorch, which is ten times the size of everything else.
"""

import json
import shutil
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import huggingface_hub
import numpy
from ctranslate2.specs import WhisperSpec
from faster_whisper import WhisperModel
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from shared.errors import Conflict, TryLater


def load(model: str, store: str) -> Any:
    kept = Path(store) / sha256(model.encode()).hexdigest()[:16]
    folder = kept if kept.exists() else _fetch(model)
    try:
        if not (folder / "model.bin").exists():
            with TemporaryDirectory(dir=store) as scratch:
                (draft := Path(scratch) / "model").mkdir()
                _convert(folder, draft)
                folder = draft.rename(kept)
        return WhisperModel(str(folder), device="cpu", compute_type="int8")
    except (OSError, LookupError, ValueError, RuntimeError) as error:
        raise Conflict(f"{model} cannot be loaded as a Whisper model ({error}); change speech.model.") from None


def _fetch(model: str) -> Path:
    if model.startswith(("/", "~")):
        return Path(model).expanduser()
    files = ["*.json", "model.safetensors", "model.bin", "vocabulary.txt"]
    try:
        return Path(huggingface_hub.snapshot_download(model, allow_patterns=files))
    except Exception as error:  # The errors of its HTTP client have no base in common with its own.
        raise TryLater(
            f"{model} could not be downloaded ({type(error).__name__}); check speech.model and the network."
        ) from None


def _convert(source: Path, target: Path) -> None:
    sizes, generation = (json.loads((source / f"{name}.json").read_bytes()) for name in ("config", "generation_config"))
    spec = WhisperSpec(
        *(sizes[f"{half}_{size}"] for half in ("encoder", "decoder") for size in ("layers", "attention_heads"))
    )
    _fill(spec, load_file(source / "model.safetensors"))
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    # One token is empty, and by that one CTranslate2 knows a multilingual model.
    tokens = {number: token for token, number in tokenizer.get_vocab().items()}
    spec.register_vocabulary([tokens.get(number, f"<|{number}|>") for number in range(sizes["vocab_size"])])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        shutil.copyfile(source / name, target / name)


def _fill(spec: Any, weights: dict[str, Any]) -> None:
    def joined(part: Any, *names: str) -> None:
        matrices = [weights[f"{name}.weight"] for name in names]
        part.weight = numpy.concatenate(matrices)
        # Whisper's keys have no bias.
        zeros = numpy.zeros(len(matrices[0]), matrices[0].dtype)
        part.bias = numpy.concatenate([weights.get(f"{name}.bias", zeros) for name in names])

    def normalised(part: Any, name: str) -> None:
        part.layer_norm.gamma, part.layer_norm.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(part: Any, name: str, groups: list[str]) -> None:
        normalised(part, f"{name}_layer_norm")
        for linear, group in zip(part.linear, groups, strict=True):
            joined(linear, *(f"{name}.{each}_proj" for each in group.split()))

    joined(spec.encoder.conv1, "model.encoder.conv1")
    joined(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["model.decoder.embed_tokens.weight"]
    for half, name in ((spec.encoder, "model.encoder"), (spec.decoder, "model.decoder")):
        half.position_encodings.encodings = weights[f"{name}.embed_positions.weight"]
        normalised(half, f"{name}.layer_norm")
        for number, layer in enumerate(half.layer):
            prefix = f"{name}.layers.{number}"
            attention(layer.self_attention, f"{prefix}.self_attn", ["q k v", "out"])
            if half is spec.decoder:
                attention(layer.attention, f"{prefix}.encoder_attn", ["q", "k v", "out"])
            normalised(layer.ffn, f"{prefix}.final_layer_norm")
            joined(layer.ffn.linear_0, f"{prefix}.fc1")
            joined(layer.ffn.linear_1, f"{prefix}.fc2")
