"""Tiny models with random weights, and their outputs by transformers' own route.

These functions run in the model process, as torch must not meet FAISS.
"""

import json

import numpy as np

SIDE = 32
WORDS = ["<pad>", "<unk>", "a", "photo", "red", "bus"]
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]


def save_all(root):
    import tokenizers
    import torch
    import transformers as t

    torch.manual_seed(0)
    layers = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = layers | {"image_size": SIDE, "patch_size": 8}
    text = layers | {"vocab_size": len(WORDS), "max_position_embeddings": 8, "bos_token_id": 0, "eos_token_id": 0}
    swin = t.SwinConfig(image_size=SIDE, embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=2)
    models = {
        "swin": t.SwinModel(swin),
        "vit": t.ViTForImageClassification(t.ViTConfig(**vision)),
        "resnet": t.ResNetModel(t.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])),
        "mae": t.ViTMAEModel(t.ViTMAEConfig(**vision, initializer_range=0.5)),
        "incomplete": t.ViTModel(t.ViTConfig(**vision)),
        "siglip": t.SiglipModel(t.SiglipConfig(text_config=text, vision_config=vision)),
    }
    cropping = {"size": {"shortest_edge": 48}, "crop_size": SIDE, "image_mean": MEAN, "image_std": STD}
    for name, model in models.items():
        model.save_pretrained(root / name)
        processor = {"image_processor_type": "BitImageProcessor", **cropping}
        (root / name / "preprocessor_config.json").write_text(json.dumps(processor))
    t.ViTConfig(**vision | {"num_hidden_layers": 2}).save_pretrained(root / "incomplete")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = t.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", unk_token="<unk>", model_input_names=["input_ids"]
    )
    tokenizer.save_pretrained(root / "siglip")


def classifier_input(folder, square):
    """Return, at length 1, what the model's own classifier would be given for a square picture."""
    import torch
    import transformers as t

    model, seen = t.AutoModelForImageClassification.from_pretrained(folder), []
    model.classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    pixels = torch.tensor((square / 255 - MEAN) / STD, dtype=torch.float32)
    model(pixel_values=pixels.permute(2, 0, 1)[None])
    return _unit(seen[0])


def first_token_of_crop(folder, picture):
    """Return the vector that 0.2.0 gave."""
    import transformers as t

    inputs = t.AutoImageProcessor.from_pretrained(folder)(images=[picture.copy()], return_tensors="pt")
    return _unit(t.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[:, 0])


def text_and_image_features(folder, words, square):
    import torch
    import transformers as t

    ids = [WORDS.index(word) for word in words]
    pixels = torch.tensor((square / 255 - MEAN) / STD, dtype=torch.float32).permute(2, 0, 1)
    output = t.AutoModel.from_pretrained(folder)(torch.tensor([ids + [0] * (8 - len(ids))]), pixels[None])
    return _unit(output.text_embeds), _unit(output.image_embeds)


def _unit(tensor):
    vector = tensor.detach().numpy().ravel()
    return vector / np.linalg.norm(vector)
