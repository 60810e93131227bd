"""Prints the seconds that ONNX Runtime takes for the greedy tokens after the first.

usage: onnx_decode.py FOLDER THREADS TOKENS ID...
"""

import json
import sys
import time

import onnxruntime_genai as genai


def decode(model: genai.Model, prompt: list[int], tokens: int) -> float:
    settings, length = genai.GeneratorParams(model), len(prompt) + tokens + 1
    settings.set_search_options(do_sample=False, min_length=length, max_length=length)
    generator = genai.Generator(model, settings)
    generator.append_tokens(prompt)
    generator.generate_next_token()
    start = time.perf_counter()
    for _ in range(tokens):
        generator.generate_next_token()
    return time.perf_counter() - start


def main() -> None:
    threads, tokens, *prompt = map(int, sys.argv[2:])
    config = genai.Config(sys.argv[1])
    session = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": session}}))
    model = genai.Model(config)
    decode(model, prompt, 4)
    print(decode(model, prompt, tokens))


if __name__ == "__main__":
    main()
