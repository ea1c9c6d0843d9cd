"""The LoRA trainer, and the tools that export, import and upload adapters. Start at `lora.py`."""
