"""Hugging Face's generate() on a parallelized module; docs/generation.md describes it.

The library's own loop runs, on a twin of the model whose forward() feeds programs of fixed shapes.
Only `hosts` and `bundles` may be imported where transformers is not installed.
"""
