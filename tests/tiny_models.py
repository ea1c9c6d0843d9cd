"""Small models with random weights, built from the real transformers classes and processors."""

import json
from pathlib import Path

import torch
import transformers as hf

from showharness.vlm.prompt import request_text

FIXTURES = Path(__file__).parent / "fixtures"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

QWEN_MARKUP = [
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]
"""The special tokens of Qwen's chat template."""
QWEN_CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for c in m.content %}"
    "{% if c.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ c.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n<think>\\n\\n</think>\\n\\n' }}"
    "{% endif %}"
)
"""The part of Qwen3.5's chat template that our prompts use."""


def qwen_processor(tokenizer=None):
    """Return a processor with Qwen3.5's classes and picture settings.

    With no `tokenizer`, a small one is trained on the text of our prompt.
    """
    corpus = [request_text(2, 5, True), "Height cm, open closed holding none"] * 4
    corpus += [f"{line}\n {line}" for line in corpus[0].splitlines()] * 4
    tokenizer = tokenizer or hf.Qwen3_5Tokenizer().train_new_from_iterator(
        corpus, vocab_size=640, new_special_tokens=QWEN_MARKUP, show_progress=False
    )
    settings = json.loads((FIXTURES / "qwen3.5-2b.preprocessor_config.json").read_text())
    return hf.Qwen3VLProcessor(
        image_processor=hf.Qwen2VLImageProcessor.from_dict(settings),
        tokenizer=tokenizer,
        video_processor=hf.Qwen3VLVideoProcessor(),
        chat_template=QWEN_CHAT,
    )


def qwen_config(processor):
    """Return Qwen3.5-2B's published configuration, with the special token ids of `processor`."""
    config = json.loads((FIXTURES / "qwen3.5-2b.config.json").read_text())
    token_id = processor.tokenizer.convert_tokens_to_ids
    config |= {
        "image_token_id": token_id("<|image_pad|>"),
        "video_token_id": token_id("<|video_pad|>"),
        "vision_start_token_id": token_id("<|vision_start|>"),
        "vision_end_token_id": token_id("<|vision_end|>"),
    }
    config["text_config"]["eos_token_id"] = token_id("<|im_end|>")
    return config


def save_qwen(folder):
    """Save a tiny Qwen3.5 and its processor, and return the folder as a string."""
    processor = qwen_processor()
    config = qwen_config(processor)
    config["vision_config"] |= {
        "depth": 1,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_heads": 2,
        "out_hidden_size": 64,
        "initializer_range": 0.1,
    }
    config["text_config"] |= {
        "vocab_size": len(processor.tokenizer),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 3,
        "layer_types": ["linear_attention", "full_attention", "linear_attention"],
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 64,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "initializer_range": 0.1,
    }
    config["text_config"]["rope_parameters"] |= {"mrope_section": [3, 3, 2], "rope_theta": 100}
    return _save(hf.Qwen3_5Config.from_dict(config), processor, folder)


def save_smolvlm(folder):
    """Save a tiny SmolVLM with the published processor, and return the folder as a string."""
    config = hf.AutoConfig.from_pretrained(SMOLVLM)
    config.vision_config.update(
        {
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_hidden_layers": 4,
            "num_attention_heads": 2,
        }
    )
    config.text_config.update(
        {
            "hidden_size": 48,
            "intermediate_size": 96,
            "num_hidden_layers": 5,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 12,
            "initializer_range": 0.1,
        }
    )
    return _save(config, hf.AutoProcessor.from_pretrained(SMOLVLM), folder)


def _save(config, processor, folder):
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
