"""Wraps an imported language model in the steps that embed a text, or choose its next token.

The inputs and outputs of a model are recognised by the names that Hugging Face's exporters use.
"""
