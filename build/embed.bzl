"""Text files as C++ string literals."""

def embed_text(name, srcs, out):
    """Makes `out`, which expands to one string literal with the text of all `srcs`."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [out],
        cmd = """(printf 'R"embedded('; cat $(SRCS); echo ')embedded"') > $@""",
    )
